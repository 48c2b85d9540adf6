"""Create a virtual environment with uv and the Python version of `.python-version`.

Usage: create_venv.py VENV_DIRECTORY DOWNLOAD_DIRECTORY

It uses an installed interpreter of that version, or else installs conda-forge's in DOWNLOAD_DIRECTORY.
This file runs on the machine's default Python, so it keeps to the syntax of Python 3.9.
"""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
CONSTRAINTS = ["--quiet", "--constraint", str(ROOT / "constraints.txt")]
INSTALL_PYTHON = """
import asyncio, os, sys, rattler
async def install(version, prefix):
    system = rattler.VirtualPackage.detect()
    specs = [f"python {version}.*", "python-gil"]
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=system)
    await rattler.install(records, prefix, show_progress=False)
asyncio.run(install(*sys.argv[1:]))
os._exit(0)  # the threads of rattler can abort the interpreter while it finalizes
"""


def find_or_install_python(tools: Path, download_directory: Path) -> str:
    find = [tools / "uv", "python", "find", "--system", "--no-project", PYTHON_VERSION]
    if path := subprocess.run(find, cwd=ROOT, capture_output=True, text=True).stdout.strip():
        return path
    print(
        f"Python {PYTHON_VERSION} is not installed. Installing it from conda-forge in {download_directory}."
    )
    subprocess.check_call([tools / "pip", "install", *CONSTRAINTS, "py-rattler"])
    subprocess.check_call([tools / "python", "-c", INSTALL_PYTHON, PYTHON_VERSION, download_directory])
    return str(download_directory / "bin/python")


def create_venv(venv_directory: Path, download_directory: Path) -> None:
    with tempfile.TemporaryDirectory() as tools_directory:
        venv.create(tools_directory, with_pip=True, symlinks=True)
        tools = Path(tools_directory, "bin")
        subprocess.check_call([tools / "pip", "install", *CONSTRAINTS, "uv"])
        python = find_or_install_python(tools, download_directory)
        subprocess.check_call(
            [tools / "uv", "venv", "--quiet", "--clear", "--python", python, venv_directory]
        )
        install = [tools / "uv", "pip", "install", "--python", venv_directory / "bin/python", *CONSTRAINTS]
        subprocess.check_call([*install, "pip", "uv"])


if __name__ == "__main__":
    create_venv(*(Path(argument).resolve() for argument in sys.argv[1:]))
