"""DLPack with PyTorch and CuPy."""

import numpy as np
import pytest

import tenon

SPIN_CYCLES = 100_000_000
DOUBLE = "(float[n] x) => (float[n] y) { y = Add(x, x) }"


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cuda():
    if not any(device.plugin == "cuda" for device in tenon.devices()):
        pytest.skip("there is no CUDA device")
    return tenon.device("cuda:0")


@pytest.fixture(params=["cpu", "cuda"])
def place(request):
    return request.getfixturevalue("cuda") and "cuda" if request.param == "cuda" else "cpu"


def test_pytorch_shares_every_type_both_ways(torch, place):
    for dtype in torch.float32, torch.float16, torch.bfloat16, torch.int8, torch.int64, torch.bool:
        original = torch.arange(12, device=place).reshape(3, 4).to(dtype)[1:].T
        tensor = tenon.from_dlpack(original)
        assert (tensor.address, tensor.strides) == (original.data_ptr(), (1, 4))
        back = torch.from_dlpack(tensor)
        assert (back.data_ptr(), back.dtype, back.device) == (
            tensor.address,
            dtype,
            original.device,
        )
        packed = torch.from_dlpack(tenon.tensor(original, device=tensor.device))
        assert packed.is_contiguous() and torch.equal(packed, original)
        assert tenon.empty(1, dtype, "host").dtype == tensor.dtype


def test_pytorchs_other_tensors_are_converted_or_refused(torch, save_model):
    model = tenon.Model(save_model(DOUBLE), "host")
    for x in (
        torch.ones(2, dtype=torch.float64),
        torch.nn.Parameter(torch.ones(2)),
        torch.nn.Parameter(torch.ones(2).double()),
    ):
        result = model.run(x)
        assert isinstance(result, np.ndarray) and result.tolist() == [2, 2]
    for x in torch.ones(2).to_sparse(), torch.ones(2, device="meta"):
        with pytest.raises((BufferError, RuntimeError)):
            model.run(x)


def test_a_sign_that_pytorch_keeps_in_a_flag_is_not_lost(torch, place, save_model):
    x = torch.tensor([3j], device=place).conj().imag
    assert x.is_neg()
    model = tenon.Model(save_model(DOUBLE), x.device)
    assert torch.from_dlpack(model.run(x)).tolist() == [-6]
    assert tenon.tensor(x, "f16", x.device).numpy().tolist() == [-3]
    for in_place in tenon.from_dlpack, lambda out: model.run([1.0], out=out):
        with pytest.raises(BufferError, match="resolve_neg"):
            in_place(x)


def test_a_model_takes_pytorchs_tensors_at_any_offset(torch, place, save_model):
    model = tenon.Model(save_model(DOUBLE), place)
    for offset in range(3):
        x = torch.randn(1000 + offset, device=place)[offset:]
        assert torch.equal(torch.from_dlpack(model.run(x)), 2 * x)
        out = torch.zeros(1000 + offset, device=place)[offset:]
        assert torch.equal(model.run(x, out=out), 2 * x)


@pytest.mark.parametrize("side_stream", [False, True])
def test_tenon_waits_for_pytorchs_work(cuda, torch, save_model, side_stream):
    model = tenon.Model(save_model(DOUBLE), cuda)
    x = torch.zeros(1000, device="cuda")
    model.run(x)
    with torch.cuda.stream(torch.cuda.Stream() if side_stream else None):
        torch.cuda._sleep(SPIN_CYCLES)
        x += 1
        assert (model.run(x).numpy() == 2).all()


def test_later_work_on_the_default_stream_is_followed(cuda, torch):
    tensor, target = tenon.zeros(1000, device=cuda), tenon.zeros(1000, device=cuda)
    view, stream = torch.from_dlpack(tensor), tenon.Stream(cuda)
    for value, queue in enumerate([None, stream, None], start=1):
        torch.cuda._sleep(SPIN_CYCLES)
        view += 1
        tenon.copy(target, tensor, queue)
        assert (target.numpy() == value).all()


@pytest.mark.parametrize("side_stream", [False, True])
def test_pytorch_waits_for_tenons_work(cuda, torch, side_stream):
    ones, target = tenon.tensor([1.0] * 1000, device=cuda), tenon.zeros(1000, device=cuda)
    producer = torch.cuda.Stream()
    torch.from_dlpack(ones).sum().item()
    with torch.cuda.stream(producer):
        torch.cuda._sleep(SPIN_CYCLES)
    tenon.copy(target, ones, tenon.Stream.adopt(cuda, producer.cuda_stream, producer))
    with torch.cuda.stream(torch.cuda.Stream() if side_stream else None):
        assert torch.from_dlpack(target).sum().item() == 1000


def test_memory_that_pytorch_still_reads_is_not_reused(cuda, torch):
    view = torch.from_dlpack(tenon.tensor(np.ones(1 << 20, np.float32), device=cuda))
    view.sum().item()
    torch.cuda._sleep(SPIN_CYCLES)
    total = view.sum()
    del view
    others = [tenon.zeros(1 << 20, device=cuda) for _ in range(4)]
    assert total.item() == 1 << 20 and others


def test_cupy_shares_memory_both_ways(cuda, save_model):
    cupy = pytest.importorskip("cupy")
    x = cupy.asarray(np.arange(1000, dtype=np.float32))
    assert tenon.from_dlpack(x).address == x.data.ptr
    result = tenon.Model(save_model(DOUBLE), cuda).run(x)
    y = cupy.from_dlpack(result)
    assert y.data.ptr == result.address
    del result
    assert (y.get() == 2 * x.get()).all()
    assert tenon.tune.elementwise(x, y, combine="add")(x, y, out=y) is y
    assert (y.get() == 3 * x.get()).all()
