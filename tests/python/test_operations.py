"""Single operations against NumPy, and the tuning cache."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

import tenon
from tenon import tune

random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape, np.float32)


def windows(x, size, stride, padding, fill=0):
    padded = np.pad(x, [(0, 0), (0, 0), *[(padding, padding)] * 2], constant_values=fill)
    return sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]


def convolve(x, w, b):
    return np.einsum("nchwij,kcij->nkhw", windows(x, 3, 2, 1), w) + b[:, None, None]


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def attend(q, k, v):
    return softmax(np.where(np.tri(5, dtype=bool), q @ k.swapaxes(2, 3) / 4, -np.inf)) @ v


CASES = {
    "matmul": (
        tune.matmul,
        {"activation": "relu"},
        [normal(2, 5, 7), normal(7, 3), normal(3)],
        lambda a, b, c: np.maximum(a @ b + c, 0),
    ),
    "matmul of i8": (
        tune.matmul,
        {},
        [random.integers(-99, 99, (8, 8), np.int8)] * 2,
        lambda a, b: a.astype(np.int32) @ b,
    ),
    "convolution": (
        tune.convolution,
        {"stride": 2, "padding": 1},
        [normal(2, 3, 9, 8), normal(4, 3, 3, 3), normal(4)],
        convolve,
    ),
    "pool": (
        tune.pool,
        {"reduction": "max", "window": 3, "stride": 2, "padding": 1},
        [normal(1, 2, 7, 7)],
        lambda x: windows(x, 3, 2, 1, -np.inf).max((4, 5)),
    ),
    "clip": (
        tune.elementwise,
        {"combine": "subtract", "activation": ("clip", -1, 0.5)},
        [normal(3, 1), normal(4)],
        lambda a, b: np.clip(a - b, -1, 0.5),
    ),
    "less": (tune.elementwise, {"combine": "less"}, [normal(9), normal(9)], np.less),
    "select": (
        tune.elementwise,
        {"combine": "select"},
        [normal(9), normal(9), normal(9) > 0],
        lambda a, b, c: np.where(c, a, b),
    ),
    "ceil": (tune.elementwise, {"activation": "ceil"}, [normal(9)], np.ceil),
    "mean": (
        tune.reduce,
        {"reduction": "mean", "axis": (0, -1)},
        [normal(3, 4, 5)],
        lambda x: x.mean((0, -1)),
    ),
    "product": (tune.reduce, {"reduction": "product"}, [normal(2, 3)], np.prod),
    "softmax": (tune.softmax, {"logarithm": True}, [normal(3, 11)], lambda x: np.log(softmax(x))),
    "layer_norm": (
        tune.layer_norm,
        {"epsilon": 0.1},
        [normal(3, 16), normal(16), normal(16)],
        lambda x, s, b: (x - x.mean(1)[:, None]) / np.sqrt(x.var(1)[:, None] + 0.1) * s + b,
    ),
    "attention": (
        tune.attention,
        {"causal": True},
        [normal(1, 2, 5, 16) for _ in range(3)],
        attend,
    ),
    "gather": (tune.gather, {}, [normal(6, 4), np.array([5, 0, -1])], lambda t, i: t[i]),
    "convert": (tune.convert, {"dtype": "i32"}, [normal(9) * 9], lambda x: x.astype(np.int32)),
}


@pytest.mark.parametrize("case", CASES)
def test_an_operation_matches_numpy(device, case):
    tuner, options, arrays, answer = CASES[case]
    if (case, device.plugin) == ("matmul of i8", "vulkan"):
        pytest.skip("the vulkan plugin has no products of i8")
    tensors = [tenon.tensor(array, device=device) for array in arrays]
    result = tuner(*tensors, **options, tune="none")(*tensors)
    expected = answer(*arrays)
    assert (result.shape, result.device) == (expected.shape, device)
    assert_allclose(result.numpy(), expected, atol=1e-4)


def test_strided_numpy_arrays_are_used_in_place():
    x = normal(2, 9, 8, 3).transpose(0, 3, 1, 2)
    w, b = normal(4, 3, 3, 3), normal(4)
    result = tune.convolution(x, w, b, stride=2, padding=1)(x, w, b)
    assert result.strides[1] == 1
    assert_allclose(result.numpy(), convolve(x, w, b), atol=1e-4)


def test_queued_operations_chain_with_no_wait(device):
    stream = tenon.Stream(device)
    one = x = tenon.tensor([1.0] * 1000, device=device)
    add = tune.elementwise(x, x, combine="add")
    for _ in range(50):
        x = add(x, one, stream=stream)
    assert add(x, one, out=x, stream=stream) is x
    assert (x.numpy() == 52).all()


def test_a_forked_child_runs_its_parents_operation(run_python):
    run_python("""
import os, tenon
x = tenon.tensor([1.0] * 1000, device="host")
add = tenon.tune.elementwise(x, x, combine="add")
add(x, x)
if os.fork() == 0:
    assert (add(x, x).numpy() == 2).all()
else:
    assert os.wait()[1] == 0
""")


def test_arrays_unlike_the_examples_are_refused():
    a = normal(4, 4)
    multiply = tune.matmul(a, a)
    for other in a.T, a[:2], a.astype(np.float16), tenon.tensor(a, device="minimal"):
        with pytest.raises(ValueError, match=r"tuned for f32\[4, 4\]"):
            multiply(a, other)
    with pytest.raises(ValueError, match="tuned for"):
        multiply(a, a, out=normal(2, 2))
    with pytest.raises(TypeError, match="takes 2"):
        multiply(a)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x: tune.matmul(x[0, 0], x[0, 0, :2]), ValueError, "must be"),
        (lambda x: tune.matmul(x, x, x[0, 0, 0, :3]), ValueError, "broadcast"),
        (lambda x: tune.matmul(x, x, activation="rellu"), ValueError, "relu"),
        (lambda x: tune.matmul(x, x, activation="clip"), ValueError, "alpha, beta"),
        (lambda x: tune.matmul(x, x, effort="none"), TypeError, "effort"),
        (lambda x: tune.matmul(x, x, tune="fast"), ValueError, "thorough"),
        (lambda x: tune.matmul(x, tenon.tensor(x, device="minimal")), ValueError, "both"),
        (lambda x: tune.pool(x, "max", 9), ValueError, "does not fit"),
        (lambda x: tune.pool(x, "max", 2, stride=0), ValueError, "stride"),
        (lambda x: tune.pool(x, "max", 2, stride=1 << 32), ValueError, "stride"),
        (lambda x: tune.reduce(x, "sum", 4), ValueError, "axis"),
        (lambda x: tune.softmax(tenon.tensor(x, device="minimal")), NotImplementedError, "minimal"),
    ],
)
def test_a_bad_problem_names_its_cause(call, kind, message):
    with pytest.raises(kind, match=message):
        call(normal(1, 1, 4, 4))


def test_the_cache_survives_export_clear_and_import(cache_folder):
    a = normal(33, 33)
    assert tenon.cache.folder() == cache_folder
    tenon.cache.clear()
    first = tune.matmul(a, a).report()
    exported = tenon.cache.export_json()
    tenon.cache.clear()
    with pytest.raises(ValueError):
        tenon.cache.import_json(exported[:-9])
    assert first.source != "cached" and tenon.cache.count() == 0
    assert tenon.cache.import_json(exported) == (1, 0)
    again = tune.matmul(a, a).report()
    assert (again.source, again.winner) == ("cached", first.winner)


def test_a_wrong_call_of_an_operation_is_a_type_error():
    x = np.ones(4, np.float32)
    relu = tenon.tune.elementwise(x, activation="relu")
    assert relu(x, None, out=None, stream=None).numpy().tolist() == [1] * 4
    for arrays, named in ([], {}), ([x] * 9, {}), ([x], {"output": x}), ([x], {"stream": 0}):
        with pytest.raises(TypeError):
            relu(*arrays, **named)
    with pytest.raises(TypeError, match="__init__"):
        tenon.Operation.__new__(tenon.Operation)(x)
