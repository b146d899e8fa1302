"""Guards of the ABI that the public C headers declare. See docs/abi.md."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).resolve().parent
INCLUDE = HERE.parents[1] / "hal" / "include"
FROZEN = HERE / "frozen.txt"
BASELINE = HERE / "baseline.abi"
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-fsyntax-only"]

STRUCT = re.compile(r"typedef struct (tenon_\w+) \{(.*?)\} \1;", re.DOTALL)
FUNCTION = re.compile(r"^TENON_EXPORT ([^;]*?\b(tenon_\w+)\([^;]*\));", re.MULTILINE)


class BrokenError(Exception):
    """A guard failed."""


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise BrokenError(f"{' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout


def declarations(include: Path) -> str:
    text = "".join(header.read_text() for header in sorted(include.glob("tenon/*.h")))
    return re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)


def fields(body: str) -> list[str]:
    pattern = r"\(\*(\w+)\)|(\w+)\s*(?:\[[^\]]*\]\s*)*;"
    found = (re.search(pattern, member + ";") for member in body.split(";"))
    return [match[1] or match[2] for match in found if match]


def compile_c(source: str, include: Path, output: Path, *flags: str) -> None:
    file = output.with_suffix(".c")
    file.write_text(f"#include <stdio.h>\n#include <tenon/tenon.h>\n{source}")
    run("cc", "-std=c99", f"-I{include}", *flags, file, "-o", output)


def measure(include: Path, scratch: Path) -> list[str]:
    """Each constant, each field's place, and the size of each struct that cannot grow."""
    text = declarations(include)
    lines = []
    for name in re.findall(r"\b(TENON_\w+) = ", text):
        lines.append(f'printf("{name} = %lld\\n", (long long){name});')
    for name in re.findall(r"#define (?!TENON_ABI_MINOR)(TENON_\w+) \d", text):
        lines.append(f'printf("{name} = %lld\\n", (long long){name});')
    for name, body in STRUCT.findall(text):
        members = fields(body)
        if members[0] != "size":
            lines.append(f'printf("{name} has %zu bytes\\n", sizeof({name}));')
        elif not re.search(rf"TENON_SIZE_THROUGH\({name}, {members[-1]}\)", text):
            raise BrokenError(f"the size of {name} must be measured through {members[-1]}")
        lines += [
            f'printf("{name}.{member} at %zu has %zu bytes\\n", offsetof({name}, {member}),'
            f" sizeof((({name}*)0)->{member}));"
            for member in members
        ]
    compile_c("int main(void) {\n" + "\n".join(lines) + "\n}\n", include, scratch / "measure")
    return run(scratch / "measure").splitlines()


def describe(include: Path, scratch: Path) -> Path:
    """libabigail's view of a stub library that defines every function and uses every type."""
    text = declarations(include)
    stubs = [f"{head} {{ __builtin_trap(); }}" for head, _ in FUNCTION.findall(text)]
    stubs += [f"{name} a_{name};" for name, _ in STRUCT.findall(text)]
    library = scratch / "libstubs.so"
    compile_c("\n".join(stubs), include, library, "-g", "-shared", "-fPIC")
    options = ["architecture", "corpus-path", "comp-dir-path", "show-locs", "elf-needed"]
    options += ["parameter-names", "write-default-sizes"]
    dump = scratch / "stubs.abi"
    dump.write_text(run("abidw", "--short-locs", *(f"--no-{one}" for one in options), library))
    return dump


def compare_frozen(frozen: list[str], now: list[str]) -> None:
    lost = [line for line in frozen if line not in now]
    if lost:
        raise BrokenError("these no longer hold:\n  " + "\n  ".join(lost))


def compare_types(baseline: Path, now: Path) -> None:
    run("abidiff", "--no-added-syms", "--leaf-changes-only", baseline, now)


def check_frozen(_: argparse.Namespace, scratch: Path) -> None:
    compare_frozen(FROZEN.read_text().splitlines(), measure(INCLUDE, scratch))


def check_abidiff(_: argparse.Namespace, scratch: Path) -> None:
    compare_types(BASELINE, describe(INCLUDE, scratch))


def check_exports(arguments: argparse.Namespace, _: Path) -> None:
    def exports(library: Path) -> set[str]:
        rows = (row.split() for row in run("nm", "-D", "--defined-only", library).splitlines())
        return {name.split("@")[0] for _, kind, name in rows if kind != "A"}

    entry = {"tenon_plugin_open"}
    api = {name for _, name in FUNCTION.findall(declarations(INCLUDE))} - entry
    plugins = sorted(arguments.lib.glob("tenon/*.so"))
    if not plugins:
        raise BrokenError(f"there are no plugins in {arguments.lib}/tenon")
    for library in [arguments.lib / "libtenon.so", *plugins]:
        wanted, found = entry if library in plugins else api, exports(library)
        if found != wanted:
            raise BrokenError(f"{library} adds {found - wanted} and lacks {wanted - found}")


def check_headers(_: argparse.Namespace, scratch: Path) -> None:
    def compile_alone(compiler: str, standard: str, headers: list[Path], suffix: str) -> None:
        source = scratch / f"alone{suffix}"
        source.write_text("".join(f'#include "{header}"\n' for header in headers))
        run(compiler, f"-std={standard}", *STRICT, source)

    for header in INCLUDE.glob("tenon/*.h"):
        compile_alone("cc", "c99", [header], ".c")
        compile_alone("c++", "c++11", [header], ".cpp")
    compile_alone("c++", "c++11", sorted(INCLUDE.rglob("*.hpp")), ".cpp")
    shutil.copy(INCLUDE / "tenon" / "plugin.h", scratch)
    compile_alone("cc", "c99", [scratch / "plugin.h"], ".c")


def check_guards(_: argparse.Namespace, scratch: Path) -> None:
    """Each guard must notice the kind of change that it is there for."""
    frozen = measure(INCLUDE, scratch)
    baseline = describe(INCLUDE, scratch).rename(scratch / "before.abi")
    changed = scratch / "include"

    def by_offsets() -> None:
        compare_frozen(frozen, measure(changed, scratch))

    def by_types() -> None:
        compare_types(baseline, describe(changed, scratch))

    for old, new, guard in [
        ("  uint32_t cores;", "  uint32_t cores;\n  uint64_t inserted;", by_offsets),
        ("TENON_TO_HOST = 2", "TENON_TO_HOST = 4", by_offsets),
        ("} tenon_copy_range;", "uint64_t added;\n} tenon_copy_range;", by_offsets),
        ("} tenon_launch;", "uint64_t unmeasured;\n} tenon_launch;", by_offsets),
        ("uint32_t* out_count", "uint64_t* out_count", by_types),
        ("float alpha;", "int32_t alpha;", by_types),
    ]:
        shutil.copytree(INCLUDE, changed, dirs_exist_ok=True)
        header = changed / "tenon" / "plugin.h"
        header.write_text(header.read_text().replace(old, new))
        try:
            guard()
        except BrokenError as noticed:
            if not str(noticed).startswith("cc "):
                continue
            raise
        raise BrokenError(f"no guard noticed the change from {old!r} to {new!r}")


def store(arguments: argparse.Namespace, scratch: Path) -> None:
    now = measure(INCLUDE, scratch)
    if not arguments.incompatible:
        compare_frozen(FROZEN.read_text().splitlines(), now)
    FROZEN.write_text("\n".join(now) + "\n")
    shutil.copy(describe(INCLUDE, scratch), BASELINE)


def write_newer_headers(arguments: argparse.Namespace, _: Path) -> None:
    """plugin.h as a later minor version might be: every struct that can grow has grown."""

    def grow(struct: re.Match[str]) -> str:
        added = "  uint64_t later;\n" if fields(struct[2])[0] == "size" else ""
        return f"typedef struct {struct[1]} {{{struct[2]}{added}}} {struct[1]};"

    text = re.sub(r"/\*.*?\*/", "", (INCLUDE / "tenon" / "plugin.h").read_text(), flags=re.DOTALL)
    text = re.sub(r"THROUGH\((tenon_\w+), \w+\)", r"THROUGH(\1, later)", STRUCT.sub(grow, text))
    text = re.sub(r"(#define TENON_ABI_MINOR) \d+", r"\1 999", text)
    (arguments.out / "tenon").mkdir(parents=True, exist_ok=True)
    (arguments.out / "tenon" / "plugin.h").write_text(text)


COMMANDS: dict[str, Callable[[argparse.Namespace, Path], None]] = {
    "frozen": check_frozen,
    "abidiff": check_abidiff,
    "exports": check_exports,
    "headers": check_headers,
    "guards": check_guards,
    "store": store,
    "newer": write_newer_headers,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("--lib", type=Path, default=Path("build/lib"), help="for exports")
    parser.add_argument("--out", type=Path, default=Path("build/newer"), help="for newer")
    parser.add_argument("--incompatible", action="store_true", help="let store drop frozen facts")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            COMMANDS[arguments.command](arguments, Path(scratch))
        except BrokenError as failure:
            print(f"{failure}\ndocs/abi.md says which changes are allowed.", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
