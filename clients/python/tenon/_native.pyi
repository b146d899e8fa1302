import os
from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias, TypeVar, final, overload

from numpy.typing import NDArray

from tenon._records import ModelReport, OperationReport, Port

_Device: TypeAlias = Device | str | None
_Shape: TypeAlias = int | Sequence[int]
_Out = TypeVar("_Out")

@final
class Device:
    @property
    def name(self) -> str: ...
    @property
    def plugin(self) -> str: ...
    @property
    def identity(self) -> str: ...
    @property
    def type(self) -> str: ...
    @property
    def cores(self) -> int: ...
    @property
    def memory_bytes(self) -> int: ...
    @property
    def granularity(self) -> int: ...
    @property
    def features(self) -> frozenset[str]: ...
    @property
    def pool(self) -> Pool:
        """The default pool, from which tensors and models allocate."""
    def memory_usage(self) -> tuple[int, int]:
        """The bytes held from the driver, and an estimate of what more there is."""

def device(name: _Device = None) -> Device:
    """The best device that matches a name such as "gpu", "cuda:1" or "host"."""

def devices(name: str = "") -> list[Device]:
    """Those that match, the best first."""

def skipped_plugins() -> dict[str, str]:
    """For each plugin that gave no device, the reason."""

def runtime_handle() -> int:
    """The package's tenon_runtime*, which is never destroyed."""

def version() -> str: ...

class Event:
    def __init__(self, device: _Device = None, *, timing: bool = False) -> None: ...
    def is_complete(self) -> bool: ...
    def wait(self) -> None: ...
    def seconds_since(self, start: Event) -> float:
        """Waits for two timing events of one stream, and gives the device's time between them."""

class Stream:
    def __init__(self, device: _Device = None) -> None: ...
    @staticmethod
    def adopt(device: Device | str, native: int, owner: object = None) -> Stream:
        """Over a driver's stream, which must outlive it. It keeps `owner` alive."""
    @property
    def device(self) -> Device: ...
    @property
    def native(self) -> int: ...
    def synchronize(self) -> None: ...
    def record(self, event: Event) -> None: ...
    def follow(self, event: Event) -> None:
        """Later work starts after what the event stands for now."""

@final
class PoolStatistics:
    asleep: bool
    live_bytes: int
    peak_live_bytes: int
    block_bytes: int
    peak_block_bytes: int
    live_blocks: int
    peak_live_blocks: int
    reserved_bytes: int
    peak_reserved_bytes: int
    waiting_bytes: int
    limit_bytes: int
    allocations: int
    total_block_bytes: int
    failures: int
    pages_moved: int

class Pool:
    """See memory.h for the contract of each call."""

    def __init__(self, device: _Device = None) -> None: ...
    @property
    def device(self) -> Device: ...
    def create_private(self) -> Pool: ...
    def allocate(self, bytes: int, stream: Stream | None = None) -> int: ...
    def free(self, address: int, stream: Stream | None = None) -> None: ...
    def record_use(self, address: int, stream: Stream) -> None: ...
    def trim(self) -> None: ...
    def set_limit(self, bytes: int) -> None: ...
    def set_slack(self, share: float) -> None: ...
    def sleep(self, keep: bool = True) -> None: ...
    def wake(self) -> None: ...
    def statistics(self) -> PoolStatistics: ...
    def reset_peaks(self) -> None: ...

class Arena:
    def __init__(
        self, device: Device | str, bytes: int, peers: Iterable[Device | str] = ()
    ) -> None: ...
    @property
    def device(self) -> Device: ...
    @property
    def address(self) -> int: ...
    def grant(self, bytes: int) -> tuple[int, int]:
        """The address and the size, rounded up to granules."""
    def release(self, address: int, bytes: int) -> None: ...

@final
class Tensor:
    @staticmethod
    def at(
        device: Device | str, address: int, shape: _Shape, dtype: Any = "f32", owner: object = None
    ) -> Tensor:
        """Over memory that the caller vouches for. It keeps `owner` alive."""
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
    @property
    def dtype(self) -> str: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def address(self) -> int: ...
    @property
    def device(self) -> Device: ...
    def numpy(self) -> NDArray[Any]:
        """A copy on the host."""
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...

def empty(
    shape: _Shape, dtype: Any = "f32", device: _Device = None, pool: Pool | None = None
) -> Tensor: ...
def zeros(
    shape: _Shape, dtype: Any = "f32", device: _Device = None, pool: Pool | None = None
) -> Tensor: ...
def pinned(shape: _Shape, dtype: Any = "f32", device: _Device = None) -> Tensor:
    """A host tensor that `device` copies to and from directly. Its contents are undefined."""

def tensor(data: Any, dtype: Any = None, device: _Device = None) -> Tensor:
    """A row-major copy of an array, a list or a number, on that device or the best."""

def from_dlpack(array: Any) -> Tensor:
    """A tensor that shares the array's memory."""

def copy(target: Any, source: Any, stream: Stream | None = None) -> None:
    """Between arrays of one shape, on any devices. The target is row-major."""

def upload(device: Device, to: int, host_address: int, bytes: int) -> None: ...
def download(device: Device, host_address: int, source: int, bytes: int) -> None: ...

class Operation:
    def __init__(
        self,
        op: int,
        result: tuple[Any, ...],
        out: tuple[Any, ...],
        inputs: list[Any],
        attributes: dict[str, Any],
        effort: str,
        /,
    ) -> None: ...
    @overload
    def __call__(
        self,
        *arrays: Any,
        out: None = None,
        stream: Stream | None = None,
    ) -> Tensor: ...
    @overload
    def __call__(
        self,
        *arrays: Any,
        out: _Out,
        stream: Stream | None = None,
    ) -> _Out: ...
    def report(self) -> OperationReport: ...

class Model:
    def __init__(
        self,
        path: str | os.PathLike[str],
        device: _Device = None,
        *,
        precision: Literal["f32", "tf32", "f16", "bf16"] = "f32",
        tune: Literal["none", "quick", "thorough"] = "quick",
        deterministic: bool = False,
        max_shapes: int = 8,
    ) -> None: ...
    @property
    def device(self) -> Device: ...
    @property
    def inputs(self) -> dict[str, Port]: ...
    def run(self, *inputs: Any, out: Any = None, **named: Any) -> Any:
        """Takes inputs in order, by name or as one dict. Returns the output, or a dict of several.

        They are NumPy arrays, or tensors on the model's device if an input is a tensor.
        """
    def report(self) -> ModelReport:
        """Of the load for the latest run's shapes."""

def cache_folder() -> bytes: ...
def cache_count() -> int: ...
def cache_reset() -> None: ...
def cache_export() -> str: ...
def cache_import(json: bytes, /) -> tuple[int, int]: ...
