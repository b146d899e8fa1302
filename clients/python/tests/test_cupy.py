"""CuPy on Tenon's pool."""

import subprocess
import sys
import weakref

import pytest

cupy = pytest.importorskip("cupy")
if not cupy.cuda.is_available():
    pytest.skip("CuPy sees no GPU", allow_module_level=True)

import tenon.cupy  # noqa: E402

MIB = 1 << 20

spin = cupy.RawKernel(
    'extern "C" __global__ void spin() { for (auto t = clock64(); clock64() - t < 2e8;) {} }',
    "spin",
)


@pytest.fixture(autouse=True)
def pool():
    tenon.cupy.install()
    yield tenon.cupy.pool()
    tenon.cupy.pool().set_limit(0)
    tenon.cupy.pool().trim()


def block(mebibytes, value=0):
    return cupy.full(mebibytes * MIB, value, dtype=cupy.uint8)


def test_arrays_come_from_the_pool(pool):
    live = pool.statistics().live_bytes
    array = cupy.arange(MIB, dtype=cupy.float64)
    assert pool.statistics().live_bytes == live + 8 * MIB
    assert cupy.sort(-array)[0] == 1 - MIB
    assert cupy.empty(0).size == 0
    del array
    assert pool.statistics().live_bytes == live
    assert cupy.get_default_memory_pool().total_bytes() == 0


def test_out_of_memory_is_cupys_own_error(pool):
    pool.set_limit(pool.statistics().reserved_bytes + 64 * MIB)
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        block(128)
    assert block(32, 1).all()


def test_streams_never_get_memory_that_another_still_uses():
    result = block(32)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        source = block(32, 1)
        spin((1,), (1,), ())
        result[...] = source
        del source
    others = [block(32, 2) for _ in range(4)]
    cupy.cuda.Device().synchronize()
    assert (result == 1).all() and all((other == 2).all() for other in others)


def test_passing_streams_leave_nothing_behind(pool):
    reserved = pool.statistics().reserved_bytes
    streams = []
    for _ in range(20):
        with cupy.cuda.Stream() as stream:
            block(16)
            stream.synchronize()
        streams.append(weakref.ref(stream))
    assert pool.statistics().reserved_bytes <= reserved + 34 * MIB
    assert sum(stream() is not None for stream in streams) <= 2


def test_a_graph_keeps_its_temporaries(pool):
    x = cupy.ones(MIB, dtype=cupy.float32)
    y = x * 2 + 1
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        y = x * 2 + 1
        graph = stream.end_capture()
        pool.trim()
        canaries = [block(4, 7) for _ in range(4)]
        x.fill(3)
        graph.launch()
        assert (y == 7).all() and all((canary == 7).all() for canary in canaries)


def test_sleep_and_wake(pool):
    array = block(16, 5)
    pool.sleep()
    assert pool.statistics().reserved_bytes == 0
    pool.wake()
    assert (array == 5).all()


def test_arrays_that_outlive_the_module_are_freed_quietly():
    program = """
import cupy, sys, tenon.cupy
tenon.cupy.install()
sys.kept = tenon.cupy, cupy.ones(1000)
kept = cupy.fft.fft(cupy.ones(1 << 20))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
