"""Times whole networks through Tenon and through its peers, side by side, and checks the outputs.

On a GPU the peers are PyTorch in a CUDA graph and torch.compile, in f16. On the CPU the peer is
onnxruntime, in f32. Every time is the median of single runs, each waited for, with the inputs
already on the device.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.synchronize import Barrier, Lock
from pathlib import Path
from typing import Any

import networks
import numpy as np
import onnxruntime
import torch

Run = Callable[[], object]
Row = dict[str, Any]
BOUNDS = {"f32": 1e-4, "f16": 2e-2}
ROUNDS = 3
SECONDS_PER_ROUND = 0.1


@dataclass(frozen=True)
class Case:
    name: str
    batch: int
    size: int | None = None

    @staticmethod
    def parse(text: str) -> "Case":
        name, *numbers = text.split(":")
        return Case(name, *map(int, numbers))

    def __str__(self) -> str:
        return f"{self.name}, batch {self.batch}" + (f", size {self.size}" if self.size else "")


@dataclass(frozen=True)
class Settings:
    tenon: Path
    models: Path
    device: str
    effort: str

    @property
    def on_cpu(self) -> bool:
        return self.device.startswith("host")


@dataclass(frozen=True)
class Turns:
    alone: Lock
    all_done: Barrier


def least_runs(seconds_each: float) -> int:
    """Twenty, or about a second's worth of slow ones."""
    return min(max(int(1 / seconds_each), 3), 20)


def median_ms(run: Run) -> float:
    times: list[float] = []
    while sum(times) < SECONDS_PER_ROUND or len(times) < least_runs(times[-1]):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def pytorch_peers(case: Case, turns: Turns) -> dict[str, Run]:
    torch.backends.cudnn.benchmark = True
    torch.set_grad_enabled(False)
    network = networks.build(case.name)
    inputs = [x.cuda() for x in networks.sample_inputs(case.name, case.batch, case.size).values()]
    if case.name == "minilm":
        network = network.cuda().half()
        # Transformers inspects a 2-D mask on the host, which a graph cannot record.
        inputs[1] = inputs[1][:, None, None, :].bool()
    else:
        from torch.fx.experimental.optimization import fuse

        network = fuse(network).cuda().half().to(memory_format=torch.channels_last)
        inputs = [inputs[0].half().to(memory_format=torch.channels_last)]
    # cudnn.benchmark chooses on the first call, and chooses well only on an idle card.
    with turns.alone:
        network(*inputs)
        torch.cuda.synchronize()
    turns.all_done.wait()
    compiled = torch.compile(network, mode="reduce-overhead")
    for _ in range(3):
        network(*inputs)
        compiled(*inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        network(*inputs)
    stream = torch.cuda.current_stream()
    return {
        "PyTorch in a CUDA graph": lambda: (graph.replay(), stream.synchronize()),
        "torch.compile": lambda: (compiled(*inputs), stream.synchronize()),
    }


def tenon_json(settings: Settings, *arguments: object) -> Row:
    command = [str(settings.tenon), *map(str, arguments), "--json"]
    result: Row = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return result


def serve(case: Case, settings: Settings, folder: Path, turns: Turns, parent: Connection) -> None:
    """Prepares one case and its peers, then times the peers whenever it is asked to."""
    model = settings.models / f"{case.name}.onnx"
    inputs = networks.sample_inputs(case.name, case.batch, case.size)
    arrays = {name: x.numpy() for name, x in inputs.items()}
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    options = onnxruntime.SessionOptions()
    if settings.on_cpu:
        identity = tenon_json(settings, "devices", "--match", "host")["devices"][0]["identity"]
        options.intra_op_num_threads = int(identity.split()[-2])
        # Its threads would otherwise go on spinning while Tenon is timed.
        options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    np.save(folder / "expected.npy", session.run(None, arrays)[0])
    peers: dict[str, Run] = (
        {"onnxruntime": lambda: session.run(None, arrays)}
        if settings.on_cpu
        else pytorch_peers(case, turns)
    )
    parent.send(list(arrays))
    while parent.recv():
        parent.send({name: median_ms(run) for name, run in peers.items()})


@dataclass
class Prepared:
    case: Case
    folder: Path
    peers: Connection
    input_names: list[str]


@contextmanager
def prepare(cases: list[Case], settings: Settings) -> Iterator[list[Prepared]]:
    """One process for each case, since torch.compile takes most of a minute."""
    settings.models.mkdir(parents=True, exist_ok=True)
    for name in {case.name for case in cases}:
        if not (settings.models / f"{name}.onnx").exists():
            networks.export(name, settings.models / f"{name}.onnx")
    processes = multiprocessing.get_context("spawn")
    turns = Turns(processes.Lock(), processes.Barrier(len(cases)))
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TENON_CACHE_DIR"] = scratch
        prepared = []
        try:
            for case in cases:
                ours, theirs = processes.Pipe()
                folder = Path(tempfile.mkdtemp(dir=scratch))
                processes.Process(
                    target=serve, args=(case, settings, folder, turns, theirs)
                ).start()
                theirs.close()
                prepared.append(Prepared(case, folder, ours, []))
            # Whichever process fails, its pipe closes and ends the wait.
            waiting = {each.peers: each for each in prepared}
            while waiting:
                ready = wait(list(waiting))
                for pipe in [pipe for pipe in waiting if pipe in ready]:
                    waiting.pop(pipe).input_names = pipe.recv()
            yield prepared
            for each in prepared:
                each.peers.send(False)
            for child in processes.active_children():
                child.join()
        finally:
            for child in processes.active_children():
                child.terminate()


def measure(prepared: Prepared, settings: Settings) -> Row:
    case, folder = prepared.case, prepared.folder
    precision = "f32" if settings.on_cpu else "f16"
    arguments = ["run", settings.models / f"{case.name}.onnx", "--device", settings.device]
    arguments += ["--precision", precision, "--tune", settings.effort, "--output-dir", folder]
    arguments += [f"--input={name}={folder}/{name}.npy" for name in prepared.input_names]
    rounds = []
    for _ in range(ROUNDS if settings.on_cpu else 1):
        prepared.peers.send(True)
        peers = prepared.peers.recv()
        runs = least_runs(min(peers.values()) / 1e3) if settings.on_cpu else 300
        result = tenon_json(settings, *arguments, "--repeat", runs)
        rounds.append({**peers, "Tenon": result["median_ms"]})
    times = {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
    expected = np.load(folder / "expected.npy")
    error = float(
        np.linalg.norm(np.load(folder / "output.npy") - expected) / np.linalg.norm(expected)
    )
    if not error < BOUNDS[precision] or result["fallback_ops"] != 0:
        raise SystemExit(f"{case}: relative error {error}, {result['fallback_ops']} fallbacks")
    ours = times.pop("Tenon")
    return {
        "case": f"{case}, {precision}",
        "device": result["device"],
        "tenon_ms": ours,
        "peers_ms": times,
        "ratio": min(times.values()) / ours,
        "relative_error": error,
    }


def describe(row: Row) -> str:
    peers = ", ".join(f"{name} {ms:.3f}" for name, ms in row["peers_ms"].items())
    return f"{row['case']:<42} Tenon {row['tenon_ms']:.3f} ms, {peers}: {row['ratio']:.2f}x"


def main() -> None:
    build = Path(__file__).parents[2] / "build"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=Case.parse, metavar="NAME:BATCH[:SIZE]")
    parser.add_argument("--tenon", type=Path, default=build / "bin" / "tenon")
    parser.add_argument("--models", type=Path, default=build / "models")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "host")
    parser.add_argument("--tune", default="thorough")
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args()
    settings = Settings(given.tenon, given.models, given.device, given.tune)
    batches = [1] if settings.on_cpu else [1, 32]
    cases = given.cases or [Case(name, n) for name in networks.DEFAULT_NAMES for n in batches]
    rows = []
    with prepare(cases, settings) as prepared:
        for each in prepared:
            rows.append(measure(each, settings))
            print(describe(rows[-1]), file=sys.stderr if given.json else sys.stdout, flush=True)
    if given.json:
        print(json.dumps(rows, indent=2))


if __name__ == "__main__":
    main()
