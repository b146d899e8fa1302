"""Follows docs/install.md in clean folders outside the checkout.

Each build has the default preset's flags and relative paths, so that ccache serves it.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import onnx.parser
import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("TENON_BUILD_DIR", ROOT / "build"))
BLOCKS = {
    label: code
    for label, code in re.findall(
        r"^```(\w+ \S+)\n(.*?)^```",
        (ROOT / "docs/install.md").read_text(),
        re.MULTILINE | re.DOTALL,
    )
}
MODEL = '<ir_version: 8, opset_import: ["": 17]> f (float[1] x) => (float[1] y) { y = Tanh(x) }'
RUN_FROM_PYTHON = """
import importlib.metadata, tenon
assert tenon.__version__ == importlib.metadata.version("tenon-hal")
assert (tenon.include_dir() / "tenon/tenon.h").exists() and tenon.library_path().exists()
for name in "py.typed", "_native.pyi", "torch/allocator.cpp":
    assert (tenon.include_dir().parent / name).exists()
print(tenon.Model("model.onnx", "host").run([0.5]))
"""
ANSWER = "0.46211"
PLAIN_SYSTEM = re.compile(r"lib(c|m|gcc_s|stdc\+\+|z)\.so")


def shell(script, folder, **settings):
    kept = {
        name: value
        for name, value in os.environ.items()
        if name not in ("PYTHONPATH", "LD_LIBRARY_PATH") and not name.startswith("TENON_")
    }
    settings = {
        # The Python that the wheel is built for.
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PIP_NO_COMPILE": "0",
        "TENON_CACHE_DIR": str(folder / "cache"),
        "TENON_PLUGINS": "host",
        **settings,
    }
    result = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=folder,
        env=kept | settings,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The working tree as it is now, in one commit."""
    if not (ROOT / ".git").exists():
        pytest.skip("the sources are not a git checkout")
    folder = tmp_path_factory.mktemp("repository")
    shell(
        """git -C "$SOURCE" ls-files -z --cached --others --exclude-standard |
          tar -C "$SOURCE" --null --ignore-failed-read -T - -c | tar -x
        git init -q && git add -A
        git -c user.name=test -c user.email=test@localhost commit -qm All""",
        folder,
        SOURCE=str(ROOT),
    )
    return folder


@pytest.fixture(scope="session")
def dist(tmp_path_factory, repository):
    """It is built from a copy that is then removed, so nothing in it can point back."""
    folder = tmp_path_factory.mktemp("packages")
    shell(
        """git clone -q "$URL" source
        source/cmake/package.sh "$BUILD" python3 dist
        rm -rf source""",
        folder,
        URL=str(repository),
        BUILD=str(BUILD),
    )
    return folder / "dist"


@pytest.fixture
def folder(tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "model.onnx")
    shutil.copy(ROOT / "examples/serve_function/main.c", tmp_path)
    return tmp_path


@pytest.fixture
def unpacked(folder, dist):
    (folder / "dist").symlink_to(dist)
    assert "host:0" in shell(BLOCKS["sh tarball"], folder)
    return folder / "tenon"


def check_self_contained(prefix):
    binaries = [*prefix.glob("bin/*"), *prefix.glob("**/*.so*"), *prefix.glob("lib/tenon/tenon-*")]
    needed = [
        pair
        for binary in binaries
        for pair in re.findall(
            r"(\S+) => (.+?)(?: \(0x.*)?$", shell(f"ldd '{binary}'", prefix), re.MULTILINE
        )
    ]
    assert needed
    for name, path in needed:
        assert PLAIN_SYSTEM.match(name) or Path(path).is_relative_to(prefix), f"{name} => {path}"
    licences = " ".join(path.name for path in prefix.glob("share/doc/tenon/licences/*"))
    assert "fmt" in licences and "protobuf" in licences
    assert {path.name for path in (BUILD / "lib/tenon").glob("*tenon*")} == {
        path.name for path in prefix.glob("lib/tenon/*tenon*")
    }
    assert all(os.access(path, os.X_OK) for path in prefix.glob("lib/tenon/tenon-*"))


def check_python_install(folder):
    assert ANSWER in shell('venv/bin/python -c "$PROGRAM"', folder, PROGRAM=RUN_FROM_PYTHON)
    (prefix,) = folder.glob("venv/lib/python*/site-packages/tenon")
    shell(f"venv/bin/tenon-conformance '{prefix}/lib/tenon/libtenon_minimal.so'", folder)
    assert shell("venv/bin/tenon frobnicate || echo $?", folder) == "2\n"
    return prefix


def test_the_wheel_runs_a_model(folder, dist):
    (folder / "dist").symlink_to(dist)
    assert "host:0" in shell(BLOCKS["sh wheel"], folder)
    check_self_contained(check_python_install(folder))


def test_pip_builds_from_a_git_url(folder, repository):
    assert "host:0" in shell(BLOCKS["sh git"], folder, TENON_GIT_URL=repository.as_uri())
    check_python_install(folder)


def test_the_tarball_runs_a_model_wherever_it_is_moved(folder, unpacked):
    moved = unpacked.rename(folder / "my tools é")
    assert "host:0" in shell(f"'{moved}/bin/tenon' run model.onnx", folder)
    assert "soname: [libtenon.so.1]" in shell(f"readelf -d '{moved}/lib/libtenon.so'", folder)
    check_self_contained(moved)


def test_a_c_program_builds_with_find_package(folder, unpacked):
    (folder / "CMakeLists.txt").write_text(BLOCKS["cmake find_package"])
    assert ANSWER in shell(BLOCKS["sh find_package"], folder)


def test_a_c_program_builds_with_pkg_config(folder, unpacked):
    assert ANSWER in shell(BLOCKS["sh pkg-config"], folder)


WITHOUT_TOOLS = " ".join(
    f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON"
    for name in ("benchmark", "CLI11", "GTest", "Protobuf", "Python")
)


def test_fetch_content_needs_none_of_the_tools_packages(folder, repository):
    (folder / "CMakeLists.txt").write_text(BLOCKS["cmake FetchContent"])
    # The sources are the build folder's parent, as they are for the default preset.
    script = f"""git clone -q "$TENON_GIT_URL" source
        cmake -G Ninja -B source/build -DFETCHCONTENT_SOURCE_DIR_TENON="$PWD/source" \\
          {WITHOUT_TOOLS} -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \\
          -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG"
        export CCACHE_BASEDIR=$PWD/source CCACHE_SLOPPINESS=locale
        cmake --build source/build --target app tenon_host
        source/build/app"""
    assert ANSWER in shell(script, folder, TENON_GIT_URL=repository.as_uri())


def test_add_subdirectory_leaves_the_parent_as_it_was(folder):
    (folder / "Install.cmake").write_text('message(FATAL_ERROR "this is the parent\'s module")')
    (folder / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.25)
        project(App C)
        set(CMAKE_MODULE_PATH ${{PROJECT_SOURCE_DIR}})
        enable_testing()
        add_executable(before main.c)
        add_subdirectory("{ROOT}" tenon EXCLUDE_FROM_ALL)
        add_executable(after main.c)""")
    shell(f"cmake -G Ninja -B build {WITHOUT_TOOLS}", folder)
    before, after = (
        shell(f"ninja -C build -t commands {name}", folder) for name in ("before", "after")
    )
    assert before.replace("before", "after") == after
    assert "CMAKE_BUILD_TYPE:STRING=\n" in (folder / "build/CMakeCache.txt").read_text()
    assert "file(INSTALL" not in (folder / "build/tenon/cmake_install.cmake").read_text()
    assert "Total Tests: 0" in shell("ctest --test-dir build -N", folder)
