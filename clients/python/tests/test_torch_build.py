"""Compiling and installing the allocator, which needs no GPU."""

import os
import subprocess
import sys

import pytest

torch = pytest.importorskip("torch")
pytestmark = [
    pytest.mark.models,
    pytest.mark.skipif(torch.version.cuda is None, reason="PyTorch was built without CUDA"),
]


# Counting the devices would start the driver, which then ignores the program's own settings.
INSTALL = """
import os, torch, tenon.torch
count, torch._C._cuda_getDeviceCount = torch._C._cuda_getDeviceCount, None
tenon.torch.install()
tenon.torch.install()
os.environ["CUDA_VISIBLE_DEVICES"] = ""
print(tenon.torch.is_installed() and count() == 0)
"""


def install(cache, **settings):
    environment = {**os.environ, "TENON_CACHE_DIR": str(cache), **settings}
    return subprocess.run(
        [sys.executable, "-c", INSTALL], env=environment, capture_output=True, text=True
    )


def test_the_allocator_is_compiled_once(tmp_path):
    cache = tmp_path / "a cache"
    assert "needs a C++20 compiler" in install(cache, CXX="absent").stderr
    first = install(cache)
    assert first.stdout == "True\n", first.stderr
    assert install(cache, CXX="absent").stdout == "True\n"


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "a file").touch()
    result = install(tmp_path / "a file" / "cache")
    assert result.stdout == "True\n", result.stderr
    assert "compiled on every start" in result.stderr


JOB = """
import importlib.util, os, subprocess, sys
assert importlib.util.find_spec("torch") and "torch" not in sys.modules
import torch

def report(*_):
    print(torch.cuda.get_allocator_backend(), flush=True)

if __name__ == "__main__":
    report()
    if sys.argv[1:]:
        torch.multiprocessing.spawn(report)
        subprocess.run([sys.executable, __file__], check=True)
"""


def launch(*arguments, **settings):
    command = [sys.executable, "-m", "tenon.torch", *arguments]
    return subprocess.run(command, env={**os.environ, **settings}, capture_output=True, text=True)


def test_the_launcher_reaches_the_processes_that_a_job_starts(tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    result = launch(tmp_path / "job.py", "with children")
    assert result.stdout.split() == ["tenon"] * 3, result.stderr


def test_a_job_does_not_go_on_without_the_allocator(tmp_path):
    program = "try: import torch\nexcept Exception: print('went on')"
    result = launch("-c", program, TENON_CACHE_DIR=str(tmp_path), CXX="absent")
    assert (result.returncode, result.stdout) == (1, "")
    assert "needs a C++20 compiler" in result.stderr and "Traceback" not in result.stderr
