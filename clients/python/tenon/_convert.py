"""What the extension calls for an argument that it cannot use as it is."""

from typing import Any

import numpy as np

from tenon import tune
from tenon._errors import InvalidArgumentError
from tenon._native import Tensor, from_dlpack, tensor
from tenon._problem import packed_strides

_NAMES = {
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "int8": "i8",
    "int32": "i32",
    "int64": "i64",
    "bool": "bool",
}
_NUMPY_NAMES = {short: long for long, short in _NAMES.items()}
_HOST_DLPACK_TYPES = (1, 3, 11)


def type_name(dtype: Any) -> str:
    """Takes NumPy's and PyTorch's types too."""
    is_named = isinstance(dtype, str) or str(dtype).startswith("torch.")
    name = str(dtype).lower().removeprefix("torch.") if is_named else np.dtype(dtype).name
    name = _NUMPY_NAMES.get(name, name)
    if name not in _NAMES:
        raise TypeError(f"{name} is none of Tenon's types: {', '.join(_NUMPY_NAMES)}")
    return _NAMES[name]


def _refuse_truncation(given: str, wanted: str) -> None:
    """Floats may be rounded, but nothing is cut to an integer or a bool."""
    kinds = ("bool", "i", "")
    ranks = [
        next(i for i, start in enumerate(kinds) if name.startswith(start))
        for name in (given, wanted)
    ]
    if ranks[0] > ranks[1]:
        raise TypeError(f"{wanted} is needed, and {given} would lose values; convert it first")


def _dense_tensor(given: Tensor, dtype: str) -> Any:
    dtype = dtype or given.dtype
    if dtype == given.dtype and given.strides == packed_strides(given.shape):
        return given
    _refuse_truncation(given.dtype, dtype)
    narrows = given.dtype[0] == dtype[0] == "i" and int(dtype[1:]) < int(given.dtype[1:])
    if narrows:
        return tensor(_dense_numpy(given.numpy(), dtype), device=given.device)
    if given.nbytes == 0:
        return Tensor.at(given.device, 0, given.shape, dtype)
    return tune.convert(given, dtype, tune="none")(given)


def _dense_numpy(given: Any, dtype: str) -> Any:
    array = np.asarray(given)
    if array.dtype.name == "bfloat16":
        array, dtype = array.astype(np.float32), dtype or "bf16"
    kind = array.dtype.kind
    if kind not in "biuf":
        raise TypeError(
            f"expected an array of numbers, not {type(given).__name__} of {array.dtype}"
        )
    if not dtype:
        is_python_float = kind == "f" and not hasattr(given, "dtype")
        if not is_python_float and array.dtype.name not in _NAMES:
            raise TypeError(
                f"Tenon has no {array.dtype}; give a dtype to convert to, such as 'f32'"
            )
        dtype = "f32" if is_python_float else _NAMES[array.dtype.name]
    if array.size:
        _refuse_truncation(array.dtype.name.removeprefix("u"), dtype)
    if dtype == "bf16":
        return _dense_tensor(from_dlpack(_dense_numpy(array, "f32")), dtype)
    wanted = np.dtype(_NUMPY_NAMES[dtype])
    if wanted.kind == "i" and array.size and not np.can_cast(array.dtype, wanted):
        for extreme in int(array.min()), int(array.max()):
            if not np.iinfo(wanted).min <= extreme <= np.iinfo(wanted).max:
                raise InvalidArgumentError(f"{extreme} does not fit in {dtype}")
    return np.require(array, wanted, ["C_CONTIGUOUS", "ALIGNED"])


def dense(given: Any, dtype: str) -> Any:
    """A row-major Tensor or NumPy array of that type; or of its own, if `dtype` is empty."""
    if isinstance(given, Tensor):
        return _dense_tensor(given, dtype)
    if isinstance(given, np.ndarray) or not hasattr(given, "__dlpack_device__"):
        return _dense_numpy(given, dtype)
    if hasattr(given, "resolve_neg"):
        given = given.detach().resolve_neg()
    if given.__dlpack_device__()[0] in _HOST_DLPACK_TYPES and "bfloat16" not in str(
        getattr(given, "dtype", "")
    ):
        return _dense_numpy(np.from_dlpack(given), dtype)
    return _dense_tensor(from_dlpack(given), dtype)
