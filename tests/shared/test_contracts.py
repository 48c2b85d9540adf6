import subprocess
import sys
from pathlib import Path

from masthead_loadtest.local_cluster.programs import fetch_buf

ROOT = Path(__file__).parents[2]


def test_protos_pass_buf_lint():
    result = subprocess.run(
        [fetch_buf(ROOT / ".cache"), "lint"], cwd=ROOT / "protos", capture_output=True, text=True
    )
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_generated_code_matches_the_protos(tmp_path):
    subprocess.run([sys.executable, ROOT / "tools/generate_messages.py", tmp_path], check=True)
    committed = {path.name: path.read_text() for path in (ROOT / "shared/masthead_shared/v1").glob("*.py*")}
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == committed
