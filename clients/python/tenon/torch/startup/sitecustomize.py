"""Installs Tenon's allocator as soon as a program imports PyTorch.

The launcher puts this folder on PYTHONPATH, so every Python process of a job runs this first.
"""

import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Sequence
from types import ModuleType


class _InstallAfterImport:
    def find_spec(
        self, name: str, path: "Sequence[str] | None", target: "ModuleType | None" = None
    ) -> "importlib.machinery.ModuleSpec | None":
        if name != "torch":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_install(module: ModuleType) -> None:
            execute(module)
            try:
                importlib.import_module("tenon.torch").install()
            except RuntimeError as error:
                # Many libraries take an exception here to mean that PyTorch is absent.
                sys.exit(f"tenon.torch: {error}")

        spec.loader.exec_module = execute_and_install  # type: ignore[method-assign]
        return spec


def _run_the_module_that_this_one_hides() -> None:
    others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec(__name__, others)
    if spec and spec.loader:
        sys.modules[__name__] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


# A tool that the job starts may belong to another installation of Python, which has no Tenon.
if os.environ.get("TENON_TORCH_PREFIX") == os.path.realpath(sys.prefix):
    sys.meta_path.insert(0, _InstallAfterImport())
_run_the_module_that_this_one_hides()
