"""Tenon's pool under CuPy."""

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any

import cupy

import tenon

__all__ = ["install", "pool"]

_PER_THREAD_STREAM = 2


class _DeviceMemory:
    """One device's default pool, and the CuPy streams that it has seen."""

    def __init__(self, index: int) -> None:
        self._device = tenon.device(f"cuda:{index}")
        self.pool = self._device.pool
        # CuPy does not say when a graph dies, so what a capture allocates is kept apart for good.
        self._captured = self.pool.create_private()
        self._streams: dict[int, tuple[tenon.Stream, Any]] = {}
        self._lock = threading.RLock()

    def allocate(self, size: int) -> int:
        stream = cupy.cuda.get_current_stream()
        known = self._streams.get(stream.ptr) or self._adopt(stream)
        source = self._captured if stream.ptr != 0 and stream.is_capturing() else self.pool
        try:
            return source.allocate(size, known[0])
        except MemoryError as error:
            now = self.pool.statistics()
            raise cupy.cuda.memory.OutOfMemoryError(
                size, now.reserved_bytes, now.limit_bytes
            ) from error

    def _adopt(self, stream: Any) -> tuple[tenon.Stream, Any]:
        if stream.ptr == _PER_THREAD_STREAM:
            raise RuntimeError("Tenon's pool cannot follow a per-thread default stream")
        with self._lock:
            self._drop_finished_streams()
            # The pool may record an event on the stream later, so CuPy must not destroy it first.
            adopted = tenon.Stream.adopt(self._device, stream.ptr)
            return self._streams.setdefault(stream.ptr, (adopted, stream))

    def _drop_finished_streams(self) -> None:
        for pointer in [pointer for pointer in self._streams if self._is_finished(pointer)]:
            adopted, stream = self._streams.pop(pointer)
            del adopted
            del stream

    def _is_finished(self, pointer: int) -> bool:
        """Whether the program has let go of the stream, and its work has ended."""
        entry = self._streams[pointer]
        only_here = sys.getrefcount(entry[1]) <= 2
        return only_here and isinstance(entry[1], cupy.cuda.Stream) and bool(entry[1].done)


_memory_of = functools.cache(_DeviceMemory)


def _allocate(size: int, device: int) -> int:
    return _memory_of(device).allocate(size)


# Arrays may be freed at exit, after Python has emptied this module.
def _free(
    address: int, device: int, memory_of: Callable[[int], _DeviceMemory] = _memory_of
) -> None:
    memory_of(device).pool.free(address)


def install() -> None:
    """Makes Tenon's default pools CuPy's allocator. Existing arrays stay where they are."""
    cupy.cuda.set_allocator(cupy.cuda.PythonFunctionAllocator(_allocate, _free).malloc)


def pool(device: int | None = None) -> tenon.Pool:
    """The pool of a device, by default the current one: for statistics, a limit, trim and sleep."""
    return _memory_of(cupy.cuda.runtime.getDevice() if device is None else device).pool
