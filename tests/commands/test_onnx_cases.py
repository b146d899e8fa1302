"""ONNX's own operator cases: each passes or is refused with a message, and none is wrong."""

import json
import os
import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

MANUAL = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text()
TYPES = {"float32", "float16", "bfloat16", "int8", "int32", "int64", "bool"}
# onnxruntime disagrees with this case, as the manual says. The random graphs cover it instead.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def listed(heading):
    """What the manual has in backticks under a heading."""
    section = MANUAL.split(f"## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"`([^`]+)`", section)


@pytest.fixture(scope="module")
def cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        value = onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.ndarray | np.generic) else None


def storable(array):
    if array is None or array.dtype.name not in TYPES:
        return np.zeros(1, np.float32)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def judge(tenon, case, device):
    """Returns "passed", "refused" or "wrong", and the details."""
    inputs, outputs = ([as_array(value) for value in values] for values in case.data_sets[0])
    names = [port.name for port in case.model.graph.input]
    files = dict(zip(names, map(storable, inputs), strict=True))
    result = tenon(*tenon.run_arguments(case.model, files, device), "--tune", "none", "--json")
    if result.returncode != 0:
        return "refused" if result.returncode == 1 and result.stderr else "wrong", result.stderr
    for expected, output in zip(outputs, json.loads(result.stdout)["outputs"], strict=True):
        # The cases' own answers in 16-bit types round every intermediate value.
        slack = {"float16": 2e-3, "bfloat16": 2e-2}.get(expected.dtype.name, 1e-6)
        try:
            np.testing.assert_allclose(
                np.load(output["file"]),
                storable(expected),
                rtol=max(case.rtol, slack),
                atol=max(case.atol, slack),
                strict=True,
            )
        except AssertionError as error:
            return "wrong", str(error)
    return "passed", ""


def is_promised(case):
    operators = set(listed("Operators"))
    return len(case.model.graph.node) == 1 and all(
        node.op_type in operators and node.domain in ("", "ai.onnx")
        for node in case.model.graph.node
    )


def count_passes(tenon, cases, device):
    """Fails if a case is wrong, or is refused for a reason that the manual does not give."""
    cases = [case for case in cases if case.name != DISPUTED]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = list(pool.map(lambda case: judge(tenon, case, device), cases))
    reasons = listed("What is refused")
    faults = [
        f"{case.name}: {verdict}: {details}"
        for case, (verdict, details) in zip(cases, verdicts, strict=True)
        if verdict == "wrong"
        or (verdict == "refused" and is_promised(case) and not any(r in details for r in reasons))
    ]
    assert not faults, "\n".join(faults)
    return sum(verdict == "passed" for verdict, _ in verdicts)


def test_on_each_device(tenon, cases, device):
    if device != "host:0":
        # Every case is a process, and starting a GPU's driver takes most of a second.
        cases = [case for case in cases if is_promised(case)][::8]
    passed = count_passes(tenon, cases, device)
    assert passed > 0
    if device == "host:0" and f"onnx {onnx.__version__}" in MANUAL:
        assert f"{passed} of the {len(cases)}" in MANUAL


def test_on_the_float64_reference(tenon, cases):
    tenon.environment["TENON_PLUGIN_PATH"] = str(tenon.program.parents[1] / "tests" / "reference")
    tenon.environment["TENON_PLUGINS"] = "reference,reference_device"
    assert count_passes(tenon, [case for case in cases if is_promised(case)], "reference") > 0
