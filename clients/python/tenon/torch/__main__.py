"""usage: python -m tenon.torch SCRIPT [ARGUMENT...]
       python -m tenon.torch -m MODULE [ARGUMENT...]

Runs a PyTorch program unchanged on Tenon's pool, with the Python processes that it starts.
What follows `tenon.torch` means what it would after `python`."""

import os
import re
import sys
from pathlib import Path


def _interpreter_flags() -> list[str]:
    """Those before `-m tenon.torch`, such as the -u of torchrun."""
    own = "\0".join(sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1])
    found = re.fullmatch(r"(.*)m\0?tenon\.torch", own, re.DOTALL)
    return [flag for flag in found[1].split("\0") if flag != "-"] if found else []


def main() -> None:
    if sys.argv[1:2] in ([], ["-h"], ["--help"]):
        print(__doc__, file=sys.stdout if sys.argv[1:] else sys.stderr)
        sys.exit(0 if sys.argv[1:] else 2)
    startup = str(Path(__file__).with_name("startup"))
    is_isolated = (
        sys.flags.ignore_environment or sys.flags.no_site or sys.argv[1] in ("-E", "-I", "-S")
    )
    if is_isolated or os.pathsep in startup:
        sys.exit(
            "tenon.torch: the launcher needs PYTHONPATH, which -E, -I, -S and a colon in the "
            "package's path rule out; call tenon.torch.install() in the program instead"
        )
    paths = filter(None, [startup, os.environ.get("PYTHONPATH")])
    os.environ["PYTHONPATH"] = os.pathsep.join(paths)
    os.environ["TENON_TORCH_PREFIX"] = os.path.realpath(sys.prefix)
    os.execv(sys.executable, [sys.executable, *_interpreter_flags(), *sys.argv[1:]])


if __name__ == "__main__":
    main()
