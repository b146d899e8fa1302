"""`python -m tenon.torch` runs a program as `python` does. None of these imports PyTorch."""

import os
import subprocess
import sys

import pytest

LAUNCHER = ["-m", "tenon.torch"]
PROGRAM = """
import sys
print(sys.argv, __name__, globals().get("__file__"), sys.path[0], sys.flags, sys.warnoptions)
print(sys.stdout.write_through, sys.modules["sitecustomize"].OWNER, "torch" in sys.modules)
raise KeyError
"""


@pytest.fixture
def python(tmp_path):
    (tmp_path / "job.py").write_text(PROGRAM)
    (tmp_path / "sitecustomize.py").write_text("OWNER = 'the user'")
    paths = os.pathsep.join([str(tmp_path), *map(os.path.abspath, sys.path)])

    def run(*arguments):
        result = subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": paths},
            capture_output=True,
            text=True,
        )
        return result.returncode, result.stdout, result.stderr

    return run


@pytest.mark.parametrize(
    "flags, launcher, program",
    [
        ([], LAUNCHER, ["job.py", "--", "--help", "a b", ""]),
        (
            ["-u", "-W", "ignore"],
            ["-u", "-W", "ignore", *LAUNCHER],
            ["-m", "job", "-m", "tenon.torch"],
        ),
        (["-O"], ["-Omtenon.torch"], ["-c", PROGRAM]),
    ],
)
def test_the_program_sees_what_it_would_without_the_launcher(python, flags, launcher, program):
    expected = python(*flags, *program)
    assert "the user False" in expected[1]
    assert python(*launcher, *program) == expected


def test_wrong_usage_names_its_cause(python):
    for arguments, message in ([], "usage"), (["absent.py"], "No such file"):
        status, _, errors = python(*LAUNCHER, *arguments)
        assert status == 2 and message in errors
    status, _, errors = python(*LAUNCHER, "-I", "job.py")
    assert status == 1 and "call tenon.torch.install()" in errors
