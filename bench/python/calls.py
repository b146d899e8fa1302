"""Times each call from Python beside the same call from C, in turns, in one process.

PYTHONPATH=build/python python bench/python/calls.py [--device NAME]
"""

import argparse
import ctypes
import statistics
import tempfile
import time
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser

import tenon

MODEL = '<ir_version: 8, opset_import: ["": 17]> f (float[n] x) => (float[n] y) { y = Relu(x) }'
SIZES = {"64 B": 16, "16 MiB": 4 << 20}
UNSIZED = {
    "pool statistics": "pool.statistics()",
    "stream synchronize": "stream.synchronize()",
    "event record": "stream.record(event)",
    "event query": "event.is_complete()",
}
SIZED = {
    "pool allocate + free": "pool.free(pool.allocate(size))",
    "empty": "tenon.empty(shape, 'f32', device)",
    "copy up": "tenon.copy(a, x)",
    "copy down": "tenon.copy(y, a)",
    "copy on device": "tenon.copy(b, a)",
    "copy queued": "tenon.copy(b, a, stream)",
    "tensor": "tenon.tensor(x, device=device)",
    "numpy": "a.numpy()",
    "operation queued": "relu(a, out=b, stream=stream)",
    "operation": "relu(a)",
    "model, NumPy": "model.run(x)",
    "model, NumPy, out=": "model.run(x, out=y)",
    "model, resident": "model.run(a)",
    "model, resident, out=": "model.run(a, out=b)",
}
WITH_PYTORCH = {"model, PyTorch, out=": "model.run(torch_a, out=torch_b)"}


def open_calls() -> ctypes.CDLL:
    library = ctypes.CDLL(str(tenon.library_path().with_name("libpython_bench_calls.so")))
    pointer, text, integer = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int64
    library.calls_create.argtypes = [pointer, text, text, integer, pointer, pointer]
    library.calls_create.restype = pointer
    library.calls_destroy.argtypes = [pointer]
    library.calls_time.argtypes = [pointer, text, integer]
    library.calls_time.restype = ctypes.c_double
    return library


def objects(device: tenon.Device, model: Path, count: int) -> dict[str, Any]:
    x = np.ones(count, np.float32)
    a = tenon.tensor(x, device=device)
    return {
        "tenon": tenon,
        "device": device,
        "pool": device.pool,
        "shape": (count,),
        "size": x.nbytes,
        "x": x,
        "y": x.copy(),
        "a": a,
        "b": tenon.tensor(x, device=device),
        "stream": tenon.Stream(device),
        "event": tenon.Event(device),
        "relu": tenon.tune.elementwise(a, activation="relu"),
        "model": tenon.Model(model, device),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="")
    parser.add_argument("--seconds", type=float, default=0.3, help="for each call")
    parser.add_argument("--pytorch", action="store_true", help="also pass PyTorch's tensors")
    arguments = parser.parse_args()
    sized = SIZED | WITH_PYTORCH if arguments.pytorch else SIZED
    device = tenon.device(arguments.device)
    library = open_calls()
    print(f"{device.identity}\nMedians of paired rounds, in µs")
    print(f"{'call':32}{'C':>10}{'Python':>10}{'extra':>10}")
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "relu.onnx")
        onnx.save(onnx.parser.parse_model(MODEL), model)
        for label, count in SIZES.items():
            names = objects(device, model, count)
            calls = library.calls_create(
                tenon.runtime_handle(),
                device.name.encode(),
                bytes(model),
                count,
                names["x"].ctypes.data,
                names["y"].ctypes.data,
            )
            if arguments.pytorch:
                import torch

                # Not a and b themselves: once shared, each use waits for PyTorch's stream.
                for name in "torch_a", "torch_b":
                    names[name] = torch.from_dlpack(tenon.tensor(names["x"], device=device))
            for name, statement in (sized | UNSIZED if label == "64 B" else sized).items():
                timer = timeit.Timer(statement, globals=names)
                timer.timeit(3)
                names["stream"].synchronize()
                repeats = 50 if label == "64 B" else 4
                # On the host, the other side's worker spins on for a moment after large work.
                pause = 0.0002 if device.type == "CPU" and label != "64 B" else 0
                rounds = []
                end = time.perf_counter() + arguments.seconds
                while time.perf_counter() < end:
                    if pause:
                        time.sleep(pause)
                    in_c = library.calls_time(calls, name.encode(), repeats)
                    if pause:
                        time.sleep(pause)
                    in_python = timer.timeit(repeats)
                    names["stream"].synchronize()
                    rounds.append((in_c, in_python, in_python - in_c))
                c, python, extra = (
                    statistics.median(column) / repeats * 1e6
                    for column in zip(*rounds, strict=True)
                )
                title = f"{name}, {label}" if name in sized else name
                print(f"{title:32}{c:10.2f}{python:10.2f}{extra:10.2f}", flush=True)
            library.calls_destroy(calls)


if __name__ == "__main__":
    main()
