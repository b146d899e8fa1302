"""Measures Tenon beside its peers, checks the outputs, and prints one table.

Without an NVIDIA GPU it measures the networks on the CPU, and says what it left out.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from table import Row, chart, markdown

BENCH = Path(__file__).resolve().parent
BUILD = BENCH.parent / "build"
MIB = 1 << 20
PARTS = ["host", "networks", "pool", "copies", "tuning"]
NETWORKS = ["resnet50", "mobilenet_v2", "minilm"]
TRACED_JOBS = ["resnet_train", "t5_train", "experts_train"]
OTHER_SHAPES = ["resnet50:3", "resnet50:8", "resnet50:128", "resnet50:1:300", "minilm:1:37"]
OTHER_SHAPES += ["minilm:8:512", "resnet18:1", "efficientnet_b0:8"]


def measured(*command: object) -> Any:
    """Runs a benchmark that prints JSON, and its progress to standard error."""
    words = [str(word) for word in command]
    python = [sys.executable] if words[0].endswith(".py") else []
    return json.loads(subprocess.run(python + words, stdout=subprocess.PIPE, check=True).stdout)


def network_rows(results: list[dict[str, Any]]) -> Iterator[Row]:
    for result in results:
        peer, time = min(result["peers_ms"].items(), key=lambda pair: pair[1])
        yield Row(f"{result['case']}, on {result['device']}", "ms", result["tenon_ms"], peer, time)


def networks(device: str, cases: list[str]) -> Iterator[Row]:
    return network_rows(measured(BENCH / "models/compare.py", "--json", "--device", device, *cases))


def copy_rows(results: list[dict[str, Any]]) -> Iterator[Row]:
    for result in results:
        name, size = result["name"], result["bytes"]
        if name.startswith("pageable") and size in (16 * MIB, 256 * MIB) or "uncached" in name:
            name += f", {size // MIB} MiB"
        elif "scattered pageable" not in name:
            continue
        yield Row(name, "ms", result["tenon_ns"] / 1e6, "the CUDA driver", result["cuda_ns"] / 1e6)


def pool_rows(results: dict[str, dict[str, Any]]) -> Iterator[Row]:
    for trace, allocators in results.items():
        ours = allocators.pop("tenon")
        for figure, key, unit, scale in [
            ("waste", "waste", "%", 100),
            ("warm call", "ns_per_op", "ns", 1),
        ]:
            best, peer = min((result[key], name) for name, result in allocators.items())
            yield Row(
                f"pool, {Path(trace).stem}: {figure}", unit, scale * ours[key], peer, scale * best
            )


def pool(traces: list[Path]) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        if not traces:
            traces = [Path(folder) / f"{job}.trace" for job in TRACED_JOBS]
            record = [sys.executable, str(BENCH / "pool/record_trace.py")]
            jobs = [subprocess.Popen([*record, t.stem, str(t)], stdout=sys.stderr) for t in traces]
            if any(statuses := [job.wait() for job in jobs]):
                raise subprocess.CalledProcessError(max(statuses, key=abs), record)
        return list(pool_rows(measured(BENCH / "pool/compare.py", *traces)))


def tuning_rows(results: list[dict[str, Any]]) -> Iterator[Row]:
    for result in results:
        yield Row(result["figure"], result["unit"], result["tenon"], "PyTorch", result["peer"])


def rows_of(part: str, options: argparse.Namespace) -> Iterable[Row]:
    other_shapes = OTHER_SHAPES if options.other_shapes else []
    if part == "host":
        return networks("host", [f"{name}:1" for name in NETWORKS] + other_shapes)
    if part == "networks":
        cases = [f"{name}:{batch}" for name in NETWORKS for batch in (1, 32)]
        return networks("cuda", cases + other_shapes)
    if part == "pool":
        return pool(options.traces)
    if part == "copies":
        return copy_rows(measured(BUILD / "bin/copy_bench")["results"])
    folders = ["--tools", BUILD / "bin", "--models", BUILD / "models"]
    return tuning_rows(measured(BENCH / "tuning/tuning.py", *folders)["rows"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--other-shapes", action="store_true", help="more batches and networks")
    parser.add_argument("--traces", nargs="+", type=Path, default=[], help="for the pool")
    parser.add_argument("--chart", type=Path, help="also draw the ratios, as SVG")
    options = parser.parse_args()
    devices = measured(BUILD / "bin/tenon", "devices", "--json")["devices"]
    parts = [part for part in PARTS if part in options.parts]
    if not any(device["plugin"] == "cuda" for device in devices):
        print("No CUDA device: only the host is measured.", file=sys.stderr)
        parts = [part for part in parts if part == "host"]
    rows: list[Row] = []
    failed = []
    for part in parts:
        try:
            rows += rows_of(part, options)
        except subprocess.CalledProcessError:
            failed.append(part)
    for device in devices:
        if device["name"] in ("host:0", "cuda:0"):
            print(f"{device['name']} is {device['identity']}")
    print(f"\n{markdown(rows)}")
    if options.chart:
        options.chart.write_text(chart(rows))
    if failed:
        raise SystemExit(f"These parts failed, and are not in the table: {', '.join(failed)}")


if __name__ == "__main__":
    main()
