"""What the wheel holds. These need it installed, as scripts/test.sh does."""

import importlib.metadata
import re
import subprocess
from pathlib import Path

from conftest import BUILD, ROOT

import din

PACKAGE = Path(din.__file__).parent
OF_THE_HOST = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z|cublas|cublasLt)\.so")


def test_one_small_file_serves_every_python():
    (wheel,) = (ROOT / "dist").glob("din-*.whl")
    assert "-cp310-abi3-manylinux_" in wheel.name and wheel.stat().st_size <= 100e6
    assert (PACKAGE / "lib/libdin_cuda.so").exists() == (BUILD / "lib/libdin_cuda.so").exists()


def test_it_has_every_command():
    commands = {entry.name for entry in importlib.metadata.distribution("din").entry_points if "_" in entry.name}
    assert commands == {path.stem for path in (ROOT / "tools").glob("din_*.cc")}
    assert commands == {path.name for path in (PACKAGE / "bin").iterdir()}


def test_its_libraries_are_its_own():
    files = [*(PACKAGE / "bin").iterdir(), PACKAGE / "_engine.abi3.so", PACKAGE / "lib/libdin_parquet.so"]
    found = re.findall(r"(\S+) => (\S+)", subprocess.run(["ldd", *files], capture_output=True, text=True).stdout)
    foreign = {name for name, path in found if not Path(path).resolve().is_relative_to(PACKAGE.parent.resolve())}
    assert len(found) > len(files) and [name for name in foreign if not OF_THE_HOST.match(name)] == []
