"""Generate masthead_shared.v1 from protos/: `python tools/generate_messages.py [OUT_DIR]`."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROTOS = ROOT / "protos"


def generate_messages(output_directory: Path) -> None:
    proto_files = sorted(PROTOS.glob("masthead/v1/*.proto"))
    service_files = [path for path in proto_files if re.search(r"^service ", path.read_text(), re.MULTILINE)]
    with tempfile.TemporaryDirectory() as temporary_directory:
        for files, plugins in (
            (proto_files, ["python", "mypy"]),
            (service_files, ["grpc_python", "mypy_grpc"]),
        ):
            _run_protoc(files, plugins, temporary_directory)
        output_directory.mkdir(parents=True, exist_ok=True)
        (output_directory / "__init__.py").write_text('"""Generated from protos/ by `make protos`."""\n')
        for path in Path(temporary_directory, "masthead/v1").iterdir():
            # protoc derives Python packages from proto paths, and `masthead` is the users' package.
            code = re.sub(r"\bmasthead\.v1(?= import |\.\w+_pb2)", "masthead_shared.v1", path.read_text())
            (output_directory / path.name).write_text(code)


def _run_protoc(files: list[Path], plugins: list[str], output_directory: str) -> None:
    command = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={PROTOS}"]
    for plugin in plugins:
        if plugin.startswith("mypy"):
            program = Path(sys.executable).with_name(f"protoc-gen-{plugin}")
            command += [f"--plugin={program}", f"--{plugin}_opt=quiet"]
        command.append(f"--{plugin}_out={output_directory}")
    subprocess.run([*command, *files], check=True)


if __name__ == "__main__":
    generate_messages(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "shared/masthead_shared/v1")
