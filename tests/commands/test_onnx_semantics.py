"""The reader against onnxruntime, where ONNX's own cases do not reach."""

import os

import numpy as np
import onnxruntime
import pytest
from growing_graph import SESSION, Value
from onnx import TensorProto, helper, numpy_helper, parser
from random_graphs import random_model

GRAPHS = int(os.environ.get("TENON_RANDOM_GRAPHS", 60))
HALF, SINGLE = np.float16, np.float32


def test_random_graphs(tenon, device):
    # Each is a process, and a GPU's driver is slow to start and to compile.
    for seed in range(GRAPHS if device == "host:0" else GRAPHS // 20):
        model, inputs, expected = random_model(seed, node_count=20)
        outputs, _ = tenon.run(model, inputs, "--tune", "none", device=device)
        for seen, value in zip(outputs, expected, strict=True):
            slack = 1e-3 * np.abs(value.array * 1.0).max(initial=1)
            np.testing.assert_allclose(
                seen, value.array, atol=slack, strict=True, err_msg=f"seed {seed}, {value.name}"
            )


def model_of(nodes, opset=21, functions="", **arrays):
    """From x to y. The other arrays are initializers."""
    imports = f'opset_import: ["": {opset}, "local": 1]'
    model = parser.parse_model(f"<ir_version: 10, {imports}> g () => (y) {{ {nodes} }} {functions}")
    model.graph.input.append(Value("x", arrays.pop("x")).port())
    model.graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in arrays.items())
    return model


ROW = SINGLE([[[1, 2, 3]]])
TAP = SINGLE([[[2]]])

AGREED = {
    "squares beyond f16": ("y = ReduceL2(x)", {"x": HALF([300, 400])}),
    "squares below f16": ("y = ReduceSumSquare(x)", {"x": np.full(30000, 1e-4, HALF)}),
    "sum beyond f16": ("y = Mean(x, x)", {"x": HALF([60000])}),
    "exponent beyond f16": ("y = Pow(x, n)", {"x": HALF([-1]), "n": np.int64([2049])}),
    "scale beyond f16": ("y = Gemm <alpha = 100000.0> (x, x)", {"x": HALF([[0.1]])}),
    "variance beyond f16": (
        "y = BatchNormalization(x, one, one, mean, variance)",
        {"x": HALF([[900]]), "one": HALF([1]), "mean": SINGLE([1]), "variance": SINGLE([1e5])},
    ),
    "mean of integers": ("y = ReduceMean(x)", {"x": np.int32([-7, -4, 3])}),
    "pads beside auto_pad": (
        'y = MaxPool <auto_pad = "VALID", pads = [1, 1], kernel_shape = [2]> (x)',
        {"x": ROW},
    ),
    "float64 scalars": (
        "d = Cast <to = 11> (n) r = Sqrt(d) f = Cast <to = 1> (r) y = Cast <to = 7> (f)",
        {"x": ROW, "n": np.int64([64])},
    ),
    "an input that a call leaves out": (
        'y = local.Bound(x, "", high)',
        {
            "x": ROW,
            "high": np.array(2, SINGLE),
            "functions": '<domain: "local", opset_import: ["": 21]>'
            "Bound (a, least, most) => (b) { b = Clip(a, least, most) }",
        },
    ),
}


@pytest.mark.parametrize("case", AGREED)
def test_a_corner_matches_onnxruntime(tenon, case):
    nodes, given = AGREED[case]
    model, inputs = model_of(nodes, **given), {"x": given["x"]}
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString(), SESSION).run(None, inputs)
    (seen,), _ = tenon.run(model, inputs, "--tune", "none")
    np.testing.assert_allclose(seen, expected, rtol=2e-3, strict=True)


REFUSED = {
    "a cast from float64": ("y = Cast <to = 7> (d)", {"d": np.float64([2.9999999999])}),
    "from float64 to int64": (
        "d = Cast <to = 11> (n) e = Abs(d) y = Cast <to = 7> (e)",
        {"n": np.int64([2**24 + 1])},
    ),
    "before opset 7": ("y = PRelu(x, slope)", {"slope": SINGLE([1, 2, 3]), "opset": 6}),
    "which version": ("y = Softmax(x)", {"opset": 0}),
    "empty list of axes": ("y = Squeeze(x, axes)", {"axes": np.int64([])}),
    "kernel_shape is not": ("y = Conv <kernel_shape = [2]> (x, w)", {"w": TAP}),
    "longer than the filter": (
        'y = ConvTranspose <auto_pad = "SAME_UPPER", strides = [3]> (x, w)',
        {"w": TAP},
    ),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_could_be_silently_wrong_is_refused(tenon, cause):
    nodes, given = REFUSED[cause]
    model = model_of(nodes, x=ROW, **given)
    assert cause in tenon.fails(1, *tenon.run_arguments(model, {}))


def test_an_initializer_that_is_also_an_input_keeps_its_value(tenon):
    model = model_of("y = Mul(x, w)", x=ROW, w=TAP)
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, TAP.shape))
    assert tenon.run(model, {"x": ROW})[0][0].tolist() == [[[2, 4, 6]]]
    assert "stored in the model" in tenon.fails(1, *tenon.run_arguments(model, {"w": TAP}))
