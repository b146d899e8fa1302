"""Devices, tensors, copies, streams and memory."""

import ast
import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tenon

MIB = 1 << 20
TYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "i8": np.int8,
    "i32": np.int32,
    "i64": np.int64,
    "bool": np.bool_,
}


def needs(device, feature):
    if feature not in device.features:
        pytest.skip(f"{device} lacks {feature}")


def keep_busy(stream):
    """Queues enough work that what follows it has not started when Python goes on."""
    a, b = (tenon.empty(8 * MIB, "i8", stream.device) for _ in range(2))
    for _ in range(200 if stream.device.plugin in ("cuda", "rocm") else 10):
        tenon.copy(b, a, stream)


def test_importing_loads_no_plugin_and_no_framework(run_python):
    run_python("""
import sys, tenon
maps = open("/proc/self/maps").read()
assert str(tenon.library_path().resolve()) in maps and "libtenon_" not in maps
assert not {"torch", "cupy"} & sys.modules.keys()
assert (tenon.include_dir() / "tenon/tenon.h").exists()
""")


def test_the_stub_matches_the_extension():
    stub = tenon.library_path().parents[1] / "_native.pyi"

    def names(body):
        return {
            node.target.id if isinstance(node, ast.AnnAssign) else node.name
            for node in body
            if isinstance(node, ast.AnnAssign | ast.FunctionDef | ast.ClassDef)
        }

    def public(names):
        return {name for name in names if not name.startswith("_")}

    tree = ast.parse(stub.read_text())
    assert public(names(tree.body)) == public(dir(tenon._native))
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            assert public(names(node.body)) == public(dir(getattr(tenon._native, node.name)))


def test_devices_are_found_by_any_of_their_names():
    host = tenon.device("host")
    assert host is tenon.device(" CPU ") is tenon.device(host) is tenon.devices("host")[0]
    assert (host.name, host.plugin, host.type) == ("host:0", "host", "CPU")
    assert "host_addressable" in host.features
    assert tenon.device() is tenon.devices()[0]
    with pytest.raises(LookupError, match="host:0"):
        tenon.device("host:9")
    with pytest.raises(ValueError, match="failed to parse"):
        tenon.device("invalid_device_name")
    with pytest.raises(TypeError, match="name"):
        tenon.device(0)


@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_makes_a_round_trip(device, dtype):
    values = np.random.default_rng(0).integers(-3, 4, (3, 5, 7)).astype(TYPES[dtype])
    tensor = tenon.tensor(values, device=device)
    assert (tensor.dtype, tensor.shape, tensor.strides) == (dtype, (3, 5, 7), (35, 7, 1))
    assert tensor.device is device and tensor.nbytes == values.nbytes
    assert_array_equal(tensor.numpy(), values, strict=True)
    assert_array_equal(tenon.zeros((2, 3), TYPES[dtype], device), np.zeros((2, 3)))


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x.T,
        lambda x: x[::-1, ::2],
        lambda x: x.astype(">f4"),
        lambda x: x.tolist(),
        lambda x: x[1, 2],
        lambda x: x[:0],
        lambda x: np.broadcast_to(x[0], (5, 4)),
        lambda x: np.frombuffer(b"." + x.tobytes(), np.float32, offset=1),
    ],
)
def test_arrays_in_any_form_are_copied_rightly(device, form):
    given = form(np.arange(12, dtype=np.float32).reshape(3, 4))
    assert_array_equal(
        tenon.tensor(given, device=device).numpy(), np.array(given, np.float32), strict=True
    )


def test_bf16_converts_both_ways(device):
    values = np.array([1.5, -2, 1 + 2**-10], np.float32)
    for tensor in (
        tenon.tensor(values, "bf16", device),
        tenon.tensor(values.astype(ml_dtypes.bfloat16), device=device),
    ):
        assert tensor.dtype == "bf16"
        assert tenon.tensor(tensor, "f32", device).numpy().tolist() == [1.5, -2, 1]
        with pytest.raises(TypeError, match="bf16"):
            tensor.numpy()


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: tenon.tensor(np.ones(2)), TypeError, "float64"),
        (lambda: tenon.tensor([1.5], "i32"), TypeError, "lose values"),
        (lambda: tenon.tensor([1 << 40], "i32"), ValueError, "does not fit"),
        (lambda: tenon.tensor(tenon.tensor([300]), "i8"), ValueError, "does not fit"),
        (lambda: tenon.tensor(["a"]), TypeError, "numbers"),
        (lambda: tenon.empty(2, "f64"), TypeError, "f32"),
        (lambda: tenon.empty((2, -1)), ValueError, "negative"),
        (lambda: tenon.empty((1,) * 9), ValueError, "limit"),
        (lambda: tenon.empty((1 << 32, 1 << 32)), ValueError, "limit"),
        (lambda: tenon.empty(1 << 80), ValueError, "fit"),
        (lambda: tenon.empty((1.5,)), TypeError, "integer"),
        (lambda: tenon.empty(1 << 40, "i64", "host"), MemoryError, "requested"),
        (lambda: tenon.from_dlpack([1]), TypeError, "DLPack"),
        (lambda: tenon.from_dlpack(np.ones(2)), TypeError, "f32"),
        (lambda: tenon.from_dlpack(np.ones(2, np.float32)[::-1]), ValueError, "negative"),
        (lambda: tenon.Tensor.at("host", 0, 4), ValueError, "address"),
        (lambda: tenon.device(tenon.Device.__new__(tenon.Device)), TypeError, "name"),
        (lambda: tenon.Pool("host").set_slack(-1), ValueError, "slack"),
        (lambda: tenon.copy(tenon.empty(3), np.ones(4, np.float32)), ValueError, r"f32\[4\]"),
        (lambda: tenon.copy(np.ones(4, np.float32)[::2], [1, 2]), ValueError, "contiguous"),
        (lambda: tenon.copy(np.frombuffer(bytes(4), np.float32), [1]), ValueError, "read-only"),
        (lambda: tenon.copy((x := np.ones(4, np.float32))[1:], x[:3]), ValueError, "overlap"),
        (lambda: tenon.device("host").pool.free(4096), tenon.InvalidArgumentError, "live block"),
    ],
)
def test_bad_input_names_its_cause(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


def test_dlpack_shares_memory_and_keeps_it_alive():
    array = np.arange(12, dtype=np.float32).reshape(3, 4)
    alive = weakref.ref(array.base)
    tensor = tenon.from_dlpack(array.T)
    assert (tensor.address, tensor.strides) == (array.ctypes.data, (1, 4))
    again = np.from_dlpack(tensor)
    again[1, 0] = 100
    assert array[0, 1] == 100
    assert_array_equal(tensor.numpy(), array.T)
    assert not np.shares_memory(np.from_dlpack(tensor, copy=True), array)
    del array, tensor
    assert alive() is not None
    del again
    assert alive() is None


def test_an_exported_tensor_returns_to_its_pool_with_its_last_view():
    pool = tenon.Pool("host")
    view = np.from_dlpack(tenon.zeros(100, pool=pool))
    tenon.zeros(7, pool=pool).__dlpack__()
    assert pool.statistics().live_bytes == 400
    del view
    assert pool.statistics().live_bytes == 0


def test_read_only_memory_stays_so():
    tensor = tenon.from_dlpack(np.frombuffer(bytes(8), np.float32))
    assert not np.from_dlpack(tensor).flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        tenon.copy(tensor, [1, 2])


def test_copies_pass_between_any_devices(device):
    values = np.arange(1000, dtype=np.int32)
    for other in tenon.devices():
        there = tenon.tensor(tenon.tensor(values, device=device), device=other)
        back = tenon.empty(1000, "i32", device)
        tenon.copy(back, there, tenon.Stream(device))
        assert_array_equal(back.numpy(), values)


def test_a_tensor_orders_its_uses_across_streams(device):
    first, second = tenon.Stream(device), tenon.Stream(device)
    staged = tenon.pinned(MIB, "i32", device)
    np.from_dlpack(staged)[:] = 7
    a, b = tenon.zeros(MIB, "i32", device), tenon.zeros(MIB, "i32", device)
    keep_busy(first)
    tenon.copy(a, staged, first)
    tenon.copy(b, a, second)
    assert (b.numpy() == 7).all()


@pytest.mark.parametrize("kind", ["tensor", "numpy", "imported"])
def test_a_queued_source_may_be_dropped_at_once(device, kind):
    stream, target = tenon.Stream(device), tenon.zeros(MIB, "i32", device)
    make = {
        "tensor": lambda x: tenon.tensor(x, device=device),
        "numpy": np.array,
        "imported": tenon.from_dlpack,
    }[kind]
    source, other = make(np.full(MIB, 1, np.int32)), np.full(MIB, 2, np.int32)
    keep_busy(stream)
    tenon.copy(target, source, stream)
    del source
    others = [make(other.copy()) for _ in range(2)]
    assert (target.numpy() == 1).all() and others


def test_events_time_a_streams_work(device):
    stream = tenon.Stream(device)
    start, stop = tenon.Event(device, timing=True), tenon.Event(device, timing=True)
    with pytest.raises(tenon.FailedPreconditionError, match="never recorded"):
        stop.seconds_since(start)
    stream.record(start)
    keep_busy(stream)
    stream.record(stop)
    tenon.Stream(device).follow(stop)
    assert 1e-5 < stop.seconds_since(start) < 60 and stop.is_complete()


def test_other_threads_run_while_one_waits():
    stream, ran, go = tenon.Stream("host"), threading.Event(), threading.Lock()
    go.acquire()
    thread = threading.Thread(target=lambda: go.acquire() and ran.set())
    interval = sys.getswitchinterval()
    # So that the GIL changes hands only where it is given up.
    sys.setswitchinterval(100)
    try:
        thread.start()
        for _ in range(10):
            keep_busy(stream)
        go.release()
        stream.synchronize()
        assert ran.is_set()
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_threads_may_share_a_stream(device):
    stream = tenon.Stream(device)

    def work(value):
        source = tenon.tensor([value] * 100, device=device)
        for _ in range(50):
            target = tenon.empty(100, "i64", device)
            tenon.copy(target, source, stream)
            assert (target.numpy() == value).all()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))


def test_exit_is_clean_with_live_objects_and_a_thread_in_a_call(run_python):
    result = run_python("""
import threading, time, tenon
stream = tenon.Stream("host")
a, b = tenon.zeros(1 << 20, device="host"), tenon.zeros(1 << 20, device="host")
tenon.copy(b, a, stream)
def work():
    while True:
        stream.synchronize()
threading.Thread(target=work, daemon=True).start()
time.sleep(0.01)
""")
    assert all("tenon validation" in line for line in result.stderr.splitlines())


def test_a_pools_limit_is_a_recoverable_memory_error(device):
    pool = tenon.Pool(device)
    pool.set_limit(64 * MIB)
    with pytest.raises(MemoryError, match="limit"):
        tenon.empty(65 * MIB, "i8", pool=pool)
    address = pool.allocate(1000)
    assert pool.statistics().live_bytes == 1000
    pool.free(address)
    pool.trim()
    assert (pool.statistics().reserved_bytes, pool.statistics().failures) == (0, 1)


def test_a_sleeping_pools_tensors_are_refused_and_then_intact(device):
    needs(device, "virtual_memory")
    pool = tenon.Pool(device)
    tensor = tenon.empty(3, pool=pool.create_private())
    tenon.copy(tensor, [1, 2, 3])
    pool.sleep()
    assert pool.statistics().asleep
    with pytest.raises(tenon.FailedPreconditionError, match="asleep"):
        tensor.numpy()
    pool.wake()
    del pool
    gc.collect()
    assert tensor.numpy().tolist() == [1, 2, 3]


def test_an_arena_grows_in_place(device):
    needs(device, "virtual_memory")
    granule = device.granularity
    arena = tenon.Arena(device, 4 * granule)
    assert arena.grant(256) == (arena.address, granule)
    small = tenon.Tensor.at(device, arena.address, 3, "i32", arena)
    tenon.copy(small, [1, 2, 3])
    assert arena.grant(granule) == (arena.address + granule, granule)
    assert tenon.Tensor.at(device, arena.address, granule // 2, "i32").numpy()[:3].tolist() == [
        1,
        2,
        3,
    ]
    with pytest.raises(tenon.OutOfAddressesError):
        arena.grant(4 * granule)
    arena.release(arena.address + granule, granule)
    del arena
    assert small.numpy().tolist() == [1, 2, 3]


def test_raw_addresses_copy_both_ways(device):
    source, target = np.arange(9, dtype=np.uint8), np.zeros(9, np.uint8)
    block = tenon.empty(9, "i8", device)
    tenon.upload(device, block.address, source.ctypes.data, 9)
    tenon.download(device, target.ctypes.data, block.address, 9)
    assert_array_equal(target, source)


@pytest.mark.parametrize("dtype", ["float64", "uint8", "int16", "complex64"])
def test_a_type_that_cannot_be_shared_is_named(dtype):
    with pytest.raises(TypeError, match=f"type, {dtype},"):
        tenon.from_dlpack(np.ones(2, dtype))
