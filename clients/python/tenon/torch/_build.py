"""Compiles the allocator against the installed PyTorch, once for each build of either."""

import contextlib
import ctypes
import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

import tenon

_FOLDER = Path(__file__).parent


def _fingerprint() -> str:
    digest = hashlib.sha256(f"{torch.__version__} {torch.version.git_version}".encode())
    for path in sorted([*_FOLDER.glob("*pp"), *tenon.include_dir().glob("tenon/**/*.h*")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _cuda_headers() -> list[Path]:
    """A toolkit's, or else those that PyTorch's own wheels bring."""
    # torch.utils.cpp_extension looks in the same places, and starts the driver to do it.
    nvcc = shutil.which("nvcc")
    named = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    toolkit = named or (Path(nvcc).parents[1] if nvcc else "/usr/local/cuda")
    packages = Path(torch.__file__).parents[1]
    # The wheels lack the compiler's part of the headers, and Triton has a copy.
    return [
        Path(toolkit, "include"),
        *packages.glob("nvidia/cu*/include"),
        *packages.glob("triton/*/nvidia/include"),
    ]


def _run_compiler(*arguments: str | Path) -> None:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    try:
        subprocess.run([*compiler, *arguments], check=True, capture_output=True, text=True)
    except OSError as error:
        raise RuntimeError(f"the allocator needs a C++20 compiler; set CXX: {error}") from None
    except subprocess.CalledProcessError as error:
        raise RuntimeError(
            f"Tenon's allocator does not compile against PyTorch {torch.__version__}:\n"
            + error.stderr[:4000]
        ) from None


def _compile(library: Path) -> None:
    root = Path(torch.__file__).parent
    flags = ["-std=c++20", "-O2", "-fPIC", "-fvisibility=hidden", f"-I{tenon.include_dir()}"]
    flags += [f"-isystem{path}" for path in (root / "include", *_cuda_headers())]
    interface = (root / "include/c10/cuda/CUDACachingAllocator.h").read_bytes()
    if b"attachOomRejectionObserver" in interface:
        flags.append("-DTENON_TORCH_HAS_REJECTION_OBSERVERS")
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:

        def compile_source(source: Path) -> Path:
            output = Path(scratch, source.stem + ".o")
            _run_compiler(*flags, "-c", source, "-o", output)
            return output

        with ThreadPoolExecutor() as threads:
            objects = list(threads.map(compile_source, sorted(_FOLDER.glob("*.cpp"))))
        # Each is already loaded under its soname, so the result records no path.
        cudart = f"libcudart.so.{str(torch.version.cuda).split('.')[0]}"
        loaded = Path("/proc/self/maps").read_text().splitlines()
        libraries = {Path(line.split(maxsplit=5)[5]) for line in loaded if cudart in line}
        libraries |= {root / "lib/libc10.so", root / "lib/libc10_cuda.so", tenon.library_path()}
        _run_compiler("-shared", *objects, *sorted(libraries), "-o", Path(scratch, library.name))
        # In one step, since the ranks of a job all get here at once.
        Path(scratch, library.name).replace(library)


def _is_writable(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK)


def load_allocator() -> ctypes.CDLL:
    name = f"allocator-{_fingerprint()}.so"
    if cache := tenon.cache.folder():
        library = cache / "torch" / name
        if not os.path.exists(library) and _is_writable(library.parent):
            _compile(library)
        if os.path.exists(library):
            return ctypes.CDLL(str(library))
    warnings.warn(
        f"Tenon's allocator is compiled on every start, since {cache or 'a cache folder'} "
        "cannot be written; set TENON_CACHE_DIR",
        stacklevel=3,
    )
    with tempfile.TemporaryDirectory() as scratch:
        _compile(Path(scratch, name))
        return ctypes.CDLL(str(Path(scratch, name)))
