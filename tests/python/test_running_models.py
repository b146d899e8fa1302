"""tenon.Model, against NumPy."""

import collections
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tenon

LAYER = """(float[n, 2] x) => (float[n, 3] y) <float[2, 3] w = {1, -2, 3, -4, 5, -6}>
    { product = MatMul(x, w)  y = Relu(product) }"""
PAIR = """(float[n] a, int32[n] b) => (float[n] sum, int32[n] b)
    { real = Cast<to = 1>(b)  sum = Add(a, real) }"""


def layer(x):
    return np.maximum(np.asarray(x) @ np.array([[1, -2, 3], [-4, 5, -6]]), 0)


def rows(count, seed=0):
    return np.random.default_rng(seed).standard_normal((count, 2), np.float32)


@pytest.mark.parametrize(("precision", "bound"), [("f32", 1e-5), ("F16", 3e-2)])
def test_numpy_goes_in_and_comes_out(device, save_model, precision, bound):
    model = tenon.Model(save_model(LAYER), device, precision=precision)
    assert model.inputs == {"x": ("f32", ("n", 2))} and model.device is device
    results = [model.run(rows(5, seed)) for seed in range(3)]
    for seed, result in enumerate(results):
        assert isinstance(result, np.ndarray) and result.dtype == np.float32
        assert_allclose(result, layer(rows(5, seed)), atol=bound)
    assert model.report().steps > 0


def test_tensors_stay_on_the_device(device, save_model):
    model = tenon.Model(save_model(LAYER), device)
    x, stream = tenon.zeros((5, 2), "f32", device), tenon.Stream(device)
    for seed in range(4):
        tenon.copy(x, tenon.tensor(rows(5, seed), device=device), stream)
        y = model.run(x)
        assert y.device is device
        assert_allclose(y.numpy(), layer(rows(5, seed)), atol=1e-5)
    elsewhere = tenon.tensor(rows(5), device="minimal")
    assert_allclose(model.run(elsewhere).numpy(), layer(rows(5)), atol=1e-5)


def test_outputs_may_be_given(device, save_model):
    model = tenon.Model(save_model(LAYER), device)
    for out in np.zeros((5, 3), np.float32), tenon.zeros((5, 3), "f32", device):
        assert model.run(rows(5), out=out) is out
        assert_allclose(out, layer(rows(5)), atol=1e-5)
    with pytest.raises(ValueError, match=r'"y" needs f32\[5, 3\]'):
        model.run(rows(5), out=np.zeros((3, 5), np.float32).T)


def test_inputs_come_in_order_by_name_or_in_a_mapping(save_model):
    model = tenon.Model(save_model(PAIR), "host")
    a, b = np.array([0.5, 0, 1.5, 0])[::2], [1, 2]
    for result in (
        model.run(a, b),
        model.run(a, b=b),
        model.run({"b": b, "a": a}),
        model.run(collections.UserDict(a=a, b=b)),
    ):
        assert {name: value.tolist() for name, value in result.items()} == {
            "sum": [1.5, 3.5],
            "b": [1, 2],
        }


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda run: run([1.0]), TypeError, '"b" is missing'),
        (lambda run: run([1.0], [1], [1]), TypeError, "takes 2"),
        (lambda run: run([1.0], [1], a=[1.0]), TypeError, "twice"),
        (lambda run: run([1.0], c=[1]), ValueError, "its inputs are: a, b"),
        (lambda run: run([[1.0]], [1]), ValueError, r'"a" is \[n\]'),
        (lambda run: run([1.0], [1.5]), TypeError, "lose values"),
        (lambda run: run([1.0], [1 << 31]), ValueError, "does not fit"),
        (lambda run: run([1.0], [1], out=np.zeros(1, np.float32)), TypeError, "several"),
    ],
)
def test_a_bad_call_names_its_cause_and_the_model_still_runs(save_model, call, kind, message):
    model = tenon.Model(save_model(PAIR), "host")
    with pytest.raises(kind, match=message):
        call(model.run)
    assert model.run([1.0], [2])["sum"] == 3


def test_a_bad_file_or_option_names_its_cause(save_model, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.onnx"):
        tenon.Model(tmp_path / "absent.onnx")
    (tmp_path / "pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(ValueError, match="git lfs pull"):
        tenon.Model(tmp_path / "pointer.onnx")
    with pytest.raises(NotImplementedError, match="Det"):
        tenon.Model(save_model("(float[2, 2] x) => (float y) { y = Det(x) }"))
    with pytest.raises(ValueError, match="f32, tf32, f16, bf16"):
        tenon.Model(save_model(LAYER), precision="half")


@pytest.mark.parametrize("name", ["my modèle (1).ONNX", "latin\udce9.onnx"])
def test_any_file_name_works(save_model, name):
    assert tenon.Model(str(save_model(LAYER, name)), "host").run([[1, 0]]).tolist() == [[1, 0, 3]]


def test_varying_shapes_keep_a_bounded_number_loaded(save_model):
    pool = tenon.device("host").pool
    before = pool.statistics().live_blocks
    model = tenon.Model(save_model(LAYER), "host", tune="none", max_shapes=2)
    blocks = []
    for count in 2, 3, 4, 5, 6, 2, 3:
        assert_allclose(model.run(rows(count)), layer(rows(count)), atol=1e-5)
        blocks.append(pool.statistics().live_blocks)
    assert blocks[0] < blocks[1] == blocks[-1]
    del model
    assert pool.statistics().live_blocks == before


def test_an_input_that_decides_a_shape_is_never_stale(device, save_model):
    graph = "(float[6] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }"
    model = tenon.Model(save_model(graph), device, tune="none")
    for seed, shape in enumerate([(2, 3), (3, 2), (2, 3), (2, 3)]):
        x = rows(3, seed).ravel()
        assert_array_equal(model.run(x, shape), x.reshape(shape), strict=True)


def test_threads_share_a_model(device, save_model):
    model = tenon.Model(save_model(LAYER), device, tune="none", max_shapes=2)

    def work(seed):
        for step in range(20):
            x = rows(2 + (seed + step // 10) % 3, seed * 100 + step)
            assert_allclose(model.run(x), layer(x), atol=1e-5)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))


def test_a_large_result_is_an_ordinary_array_that_outlives_its_model(save_model):
    x = rows(10_000)
    y = tenon.Model(save_model(LAYER), "host", tune="none").run(x)
    assert y.flags.c_contiguous and y.flags.writeable and y.ctypes.data % 256 == 0
    assert_allclose(y, layer(x), atol=1e-5)


def test_ctrl_c_ends_tuning_and_the_model_still_runs(save_model, run_python, tmp_path):
    sums = [f"v{n} = Concat<axis=0>(m{n - 1}, x) m{n} = MatMul(v{n}, x)" for n in range(1, 30)]
    save_model(f"(float[8, 8] x) => (float[240, 8] m29) {{ m0 = Relu(x) {' '.join(sums)} }}")
    program = """
import numpy as np, signal, tenon

def interrupt_once_tuning_has_begun(*_):
    if tenon.cache.count():
        raise KeyboardInterrupt
    signal.setitimer(signal.ITIMER_REAL, 1e-4)

model, x = tenon.Model("model.onnx", "host", tune="thorough"), np.eye(8, dtype=np.float32)
signal.signal(signal.SIGALRM, interrupt_once_tuning_has_begun)
try:
    interrupt_once_tuning_has_begun()
    model.run(x)
except KeyboardInterrupt:
    kept = tenon.cache.count()
assert np.array_equal(model.run(x), np.tile(x, (30, 1)))
assert 0 < kept < tenon.cache.count()
"""
    run_python(program, TENON_CACHE_DIR=str(tmp_path / "cache"))
