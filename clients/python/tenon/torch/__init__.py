"""Tenon's pool and copies under PyTorch."""

from __future__ import annotations

import ctypes
import os
from typing import TYPE_CHECKING, TypeAlias

import tenon

# Each function imports PyTorch, which takes seconds that the launcher would spend for nothing.
if TYPE_CHECKING:
    import torch

__all__ = ["copy", "install", "is_installed", "pool", "sleep", "to_cpu", "to_cuda", "wake"]

_Device: TypeAlias = "torch.device | str | int | None"


def is_installed() -> bool:
    import torch

    return torch.version.cuda is not None and torch.cuda.get_allocator_backend() == "tenon"


def _drop_backend_setting() -> None:
    """PyTorch fails an assertion if its settings name any allocator but the one in use."""
    for name in {"PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"} & os.environ.keys():
        settings = os.environ[name].split(",")
        os.environ[name] = ",".join(
            one for one in settings if one.split(":")[0].strip() != "backend"
        )


def install() -> None:
    """Makes Tenon's default pools PyTorch's CUDA allocator, before the first CUDA tensor.

    It starts no driver, and may be repeated. The first call for a build of PyTorch compiles.
    """
    import torch

    from tenon.torch._build import load_allocator

    if torch.version.cuda is None:
        raise RuntimeError(f"PyTorch {torch.__version__} was built without CUDA")
    if is_installed():
        return
    started = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
    if any(torch.cuda.memory_allocated(index) for index in range(started)):
        raise RuntimeError("call tenon.torch.install() before the first CUDA tensor is made")
    entry = load_allocator().tenon_torch_install
    entry.argtypes = [ctypes.c_void_p, ctypes.c_int]
    entry.restype = ctypes.c_char_p
    _drop_backend_setting()
    torch.cuda.empty_cache()
    if failure := entry(tenon.runtime_handle(), started):
        raise RuntimeError(failure.decode(errors="replace"))


def _index(device: _Device) -> int:
    import torch

    found = torch.device("cuda" if device is None else device)
    if found.type != "cuda":
        raise ValueError(f"{found} is not a CUDA device")
    return int(torch.cuda.current_device() if found.index is None else found.index)


def pool(device: _Device = None) -> tenon.Pool:
    """The pool that holds the device's tensors."""
    if not is_installed():
        raise RuntimeError("call tenon.torch.install() first")
    return tenon.device(f"cuda:{_index(device)}").pool


def sleep(device: _Device = None, *, keep: bool = True) -> None:
    """Gives all of the device's tensor memory back to the driver, until `wake`.

    The contents go to the host, or are dropped if `keep` is false.
    """
    import torch

    sleeper = pool(device)
    torch.cuda.synchronize(_index(device))
    torch.cuda.empty_cache()
    sleeper.sleep(keep=keep)


def wake(device: _Device = None) -> None:
    """Puts memory back at the same addresses, so tensors and CUDA graphs work again."""
    import torch

    try:
        pool(device).wake()
    except MemoryError as error:
        raise torch.cuda.OutOfMemoryError(str(error)) from None


def _is_plain(tensor: torch.Tensor) -> bool:
    """Whether the tensor's values are just one run of bytes."""
    import torch

    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_conj() or tensor.is_neg():
        return False
    by_stride = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    return bool(tensor.permute(by_stride).is_contiguous())


def copy(target: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    """As `target.copy_(source)`, through Tenon's engine where one is on the CPU and one on a GPU.

    It follows the current stream's work, and has ended on return. Tensors that differ in shape,
    strides or type, or that autograd follows, are left to PyTorch.
    """
    import torch

    if (
        {target.device.type, source.device.type} != {"cpu", "cuda"}
        or (torch.is_grad_enabled() and (target.requires_grad or source.requires_grad))
        or not (_is_plain(target) and _is_plain(source))
        or (target.dtype, target.shape, target.stride())
        != (source.dtype, source.shape, source.stride())
    ):
        return target.copy_(source)
    index = (target if target.is_cuda else source).device.index
    stream = torch.cuda.current_stream(index)
    stream.synchronize()
    move = tenon.upload if target.is_cuda else tenon.download
    move(tenon.device(f"cuda:{index}"), target.data_ptr(), source.data_ptr(), source.nbytes)
    if not target.is_inference():
        torch.autograd.graph.increment_version(target)
    return target


def to_cuda(tensor: torch.Tensor, device: _Device = None) -> torch.Tensor:
    """As `tensor.cuda(device)`."""
    import torch

    if tensor.device.type != "cpu" or not _is_plain(tensor):
        return tensor.cuda(_index(device))
    return copy(torch.empty_like(tensor, device=torch.device("cuda", _index(device))), tensor)


def to_cpu(tensor: torch.Tensor) -> torch.Tensor:
    """As `tensor.cpu()`."""
    import torch

    if not tensor.is_cuda or not _is_plain(tensor):
        return tensor.cpu()
    return copy(torch.empty_like(tensor, device="cpu"), tensor)
