"""PyTorch on Tenon's pool. The allocator stays for the life of the process."""

import gc
import os
import subprocess
import sys

import pytest

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("PyTorch sees no GPU", allow_module_level=True)

import tenon.torch  # noqa: E402

MIB = 1 << 20
LONG_KERNEL_CYCLES = 200_000_000


@pytest.fixture(autouse=True)
def clean_pool():
    tenon.torch.install()
    torch.manual_seed(0)
    yield
    gc.collect()
    torch.cuda.set_per_process_memory_fraction(1.0)
    torch.cuda.empty_cache()


def block(mebibytes, value=0):
    return torch.full((mebibytes * MIB,), value, dtype=torch.uint8, device="cuda")


def allow_only(mebibytes):
    total = torch.cuda.get_device_properties(0).total_memory
    limit = torch.cuda.memory_reserved() + mebibytes * MIB
    torch.cuda.set_per_process_memory_fraction(limit / total)


def capture(work, pool=None):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, pool=pool):
        result = work()
    return graph, result


def test_statistics_and_empty_cache():
    assert torch.cuda.get_allocator_backend() == "tenon"
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.reset_accumulated_memory_stats()
    allocated, reserved = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    tensor = block(100)
    assert torch.cuda.memory_allocated() == allocated + 100 * MIB
    assert 100 * MIB in [b["size"] for s in torch.cuda.memory_snapshot() for b in s["blocks"]]
    del tensor
    assert torch.cuda.max_memory_allocated() == allocated + 100 * MIB
    assert torch.cuda.memory_stats()["allocated_bytes.all.freed"] == 100 * MIB
    assert torch.cuda.memory_reserved() >= 100 * MIB
    assert "Allocated memory" in torch.cuda.memory_summary()
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == reserved


def test_out_of_memory_is_pytorchs_own_error_and_recoverable():
    allow_only(64)
    with pytest.raises(torch.cuda.OutOfMemoryError, match="requested 134217728 bytes"):
        block(128)
    with pytest.raises(torch.cuda.OutOfMemoryError):
        torch.empty(1 << 60, dtype=torch.uint8, device="cuda")
    assert block(32, 3).eq_(3).all()


def test_scattered_memory_serves_a_large_tensor_that_copies_everywhere():
    allow_only(260)
    blocks = [block(16, index) for index in range(16)]
    del blocks[::2]
    for pinned in (False, True):
        source = torch.randint(255, (100 * MIB,), dtype=torch.uint8, pin_memory=pinned)
        large = source.to("cuda", non_blocking=True)
        back = torch.empty_like(source, pin_memory=pinned).copy_(large)
        del large
        assert torch.equal(back, source)
    assert [int(kept.max()) for kept in blocks] == list(range(1, 16, 2))


def test_streams_never_get_memory_that_another_still_uses():
    side = torch.cuda.Stream()
    result = block(32)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        source = block(32, 1)
        torch.cuda._sleep(LONG_KERNEL_CYCLES)
        result.copy_(source)
        del source
    others = [block(32, 2) for _ in range(4)]
    torch.cuda.synchronize()
    assert result.eq(1).all() and all(other.eq(2).all() for other in others)


def test_record_stream_delays_reuse():
    side = torch.cuda.Stream()
    source, result = block(32, 1), block(32)
    address = source.data_ptr()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(LONG_KERNEL_CYCLES)
        result.copy_(source)
    source.record_stream(side)
    del source
    others = []
    for _ in range(4):
        others.append(block(32, 2))
        # On a busy machine, the kernel may end before this loop does.
        assert others[-1].data_ptr() != address or side.query()
    side.synchronize()
    assert address in [other.data_ptr() for other in [*others, block(32)]]
    assert result.eq(1).all()


def test_graphs_share_a_pool_and_keep_it_through_empty_cache():
    reserved = torch.cuda.memory_reserved()
    x = torch.ones(4 * MIB, device="cuda")
    first, y = capture(lambda: (x * 2 + 1).sum())
    after_first = torch.cuda.memory_reserved()
    second, z = capture(lambda: (x * 3 + 1).sum(), first.pool())
    assert torch.cuda.memory_reserved() <= after_first + 2 * MIB
    torch.cuda.empty_cache()
    canaries = [block(16, 7) for _ in range(8)]
    x.fill_(2)
    first.replay()
    second.replay()
    assert (y.item(), z.item()) == (20 * MIB, 28 * MIB)
    assert all(canary.eq(7).all() for canary in canaries)
    x = y = z = first = second = canaries = None
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= reserved + 2 * MIB


def test_a_graph_may_fork_to_another_stream():
    x, side = torch.ones(MIB, device="cuda"), torch.cuda.Stream()

    def work():
        doubled = x * 2
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(LONG_KERNEL_CYCLES // 10)
            forked = doubled + 1
        doubled.record_stream(side)
        del doubled
        straight = x * 10
        torch.cuda.current_stream().wait_stream(side)
        return forked + straight

    graph, result = capture(work)
    graph.replay()
    assert result.eq(13).all()


def test_mem_pools_keep_their_memory_apart():
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        address = block(8).data_ptr()
    assert block(8).data_ptr() != address
    assert sum(segment["total_size"] for segment in pool.snapshot()) >= 8 * MIB


def test_cudnn_benchmark():
    layer = torch.nn.Conv2d(32, 64, 3)
    x = torch.randn(8, 32, 56, 56)
    expected = layer(x)
    with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
        result = layer.cuda()(x.cuda())
        result.sum().backward()
    torch.testing.assert_close(result.cpu(), expected, atol=1e-3, rtol=1e-3)


def test_compile_with_graphs_that_branch():
    from torch._inductor import config, cudagraph_trees

    def function(x):
        y = x.sin() + 1
        return y.cos() * 2 if y.sum() > len(x) else y.exp()

    compiled = torch.compile(function, mode="reduce-overhead")
    with config.patch({"triton.slow_path_cudagraph_asserts": True, "compile_threads": 1}):
        for sign in [1] * 3 + [-1] * 3 + [1, -1]:
            torch.compiler.cudagraph_mark_step_begin()
            x = sign * torch.rand(100_000, device="cuda")
            torch.testing.assert_close(compiled(x), function(x))
    assert cudagraph_trees.get_container(0).tree_manager.debug_checkpointing_counter > 0
    torch.compiler.reset()


def test_distributed_training_over_nccl(tmp_path):
    torch.distributed.init_process_group(
        "nccl", init_method=f"file://{tmp_path}/store", rank=0, world_size=1
    )
    try:
        model = torch.nn.Linear(2048, 2048).cuda()
        x = torch.randn(16, 2048, device="cuda")
        torch.nn.parallel.DistributedDataParallel(model)(x).sum().backward()
        torch.testing.assert_close(model.weight.grad[0], x.sum(0))

        sent, received = block(32, 5), block(32)
        torch.distributed.all_to_all_single(received, sent, async_op=True).wait()
        assert received.eq(5).all()
        graph, _ = capture(lambda: torch.distributed.all_gather_into_tensor(received, sent + 1))
        graph.replay()
        assert received.eq(6).all()
        del graph
    finally:
        torch.distributed.destroy_process_group()


def test_the_profiler_sees_allocations():
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True
    ) as profile:
        block(8)
    assert max(event.device_memory_usage for event in profile.events()) == 8 * MIB


@pytest.mark.parametrize("keep", [True, False])
def test_sleep_and_wake_keep_tensors_and_graphs(keep):
    x = torch.full((16 * MIB,), 2.0, device="cuda")
    graph, y = capture(lambda: x * x)
    tenon.torch.sleep(keep=keep)
    try:
        assert torch.cuda.memory_reserved() == 0
        with pytest.raises(RuntimeError, match="asleep"):
            block(1)
    finally:
        tenon.torch.wake()
    if not keep:
        x.fill_(2)
    graph.replay()
    assert y.eq(4).all()


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.randn(5 * MIB + 3),
        lambda: torch.randn(MIB).pin_memory(),
        lambda: torch.randn(4, 3, 9, 9).to(memory_format=torch.channels_last),
        lambda: torch.randn(64, 64)[3:, ::2],
        lambda: torch.randn(8).expand(4, 8),
        lambda: torch.randn(8, dtype=torch.complex64).conj(),
        lambda: torch.randn(8, requires_grad=True),
        lambda: torch.eye(4).to_sparse(),
        lambda: torch.empty(0, 3),
        lambda: torch.tensor(True),
    ],
)
def test_copies_match_pytorchs(make):
    tensor = make()
    moved = tenon.torch.to_cuda(tensor)
    assert moved.requires_grad == tensor.requires_grad
    torch.testing.assert_close(moved, tensor.cuda(), atol=0, rtol=0, check_stride=True)
    torch.testing.assert_close(tenon.torch.to_cpu(moved), tensor, atol=0, rtol=0)


def test_a_copy_follows_the_current_stream():
    tensor = block(8)
    torch.cuda._sleep(LONG_KERNEL_CYCLES)
    assert tenon.torch.to_cpu(tensor.fill_(9)).eq(9).all()


@pytest.mark.parametrize(
    "settings", ["backend:cudaMallocAsync", "max_split_size_mb:64, backend:native"]
)
def test_an_unmodified_program_runs_through_the_launcher(tmp_path, settings):
    script = tmp_path / "a job.py"
    script.write_text(
        "import sys, torch\n"
        "assert not torch.cuda.is_initialized()\n"
        "kept = torch.ones(3, device='cuda')\n"
        "print(kept.sum().item(), torch.cuda.get_allocator_backend(), sys.argv[1:])\n"
    )
    output = subprocess.check_output(
        [sys.executable, "-m", "tenon.torch", script, "--x", "1"],
        env={**os.environ, "PYTORCH_CUDA_ALLOC_CONF": settings},
    )
    assert output == b"3.0 tenon ['--x', '1']\n"
