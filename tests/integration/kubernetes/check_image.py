"""Builds the CPU image and runs it with Kubernetes' restrictions. Requires root: `make test-image`."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.integration.kubernetes.control_plane import ROOT
from tests.integration.kubernetes.installation import start_installation

CA_CERTIFICATE_DIRECTORY = "/usr/local/share/ca-certificates"
# Runs masthead as the image's user with a read-only root. Only the pods' directory, with TMPDIR, is writable.
SANDBOX_SCRIPT = """
root=$1 user=$2 path=$3 pods=$4; shift 4
mount --bind "$root" "$root"
mount --bind "$pods" "$root$pods"
mount --rbind /dev "$root/dev"; mount --rbind /proc "$root/proc"; mount --rbind /sys "$root/sys"
mount -o remount,bind,ro "$root"
if [ -n "${TMPDIR-}" ]; then chown "$user" "$TMPDIR"; export HOME="$TMPDIR"; fi
chroot=$(command -v chroot)
PATH=$path exec "$chroot" --userspec="$user" "$root" masthead "$@"
"""


def run_command(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:]
    return result.stdout.strip()


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    """A buildah runner whose store has the image. The base image is IMAGE_BASE, or built by mmdebstrap."""
    directory = tmp_path_factory.mktemp("buildah")

    def run_buildah(*arguments):
        return run_command(
            "buildah", "--root", directory / "store", "--runroot", directory / "run", *arguments
        )

    if not (base := os.environ.get("IMAGE_BASE")):
        hooks = ['mkdir -p "$1/usr/local/share"', f"copy-in {CA_CERTIFICATE_DIRECTORY} /usr/local/share"]
        options = [f"--customize-hook={hook}" for hook in hooks]
        run_command("mmdebstrap", "--variant=apt", *options, "trixie", directory / "base.tar")
        container = run_buildah("from", "scratch")
        run_buildah("add", container, directory / "base.tar", "/")
        run_buildah("commit", "--rm", container, base := "localhost/base")
    run_buildah(
        "build", "--isolation=chroot", f"--build-arg=BASE={base}", "--target=cpu", "--tag=masthead", ROOT
    )
    yield run_buildah
    run_buildah("rm", "--all")
    run_buildah("rmi", "--all", "--force")


def test_image_runs_a_flight_as_unprivileged_user_without_torch(buildah):
    container = buildah("from", "localhost/masthead")

    def run_in_container(*command):
        return buildah("run", "--isolation=chroot", container, "--", *command)

    assert run_in_container("id", "-u") == "10001"
    assert (
        run_in_container("python", "-c", "import importlib.util as u; print(u.find_spec('torch'))") == "None"
    )
    run_in_container(
        "masthead", "simulate", "--out", "sea", "--width", "640", "--height", "360", "--duration", "4"
    )
    run_in_container("masthead", "run", "sea/flight.mp4", "--out", "out")
    summary = json.loads(run_in_container("cat", "out/flight/summary.json"))
    assert summary["frames"] == 120
    assert summary["tracks"] >= 3


def test_charts_pods_run_from_the_image_with_a_read_only_root_and_helm_test_passes(
    buildah, control_plane, tmp_path
):
    config = json.loads(buildah("inspect", "--type=image", "localhost/masthead"))["OCIv1"]["config"]
    root, pods_directory = buildah("mount", buildah("from", "localhost/masthead")), tmp_path / "pods"
    pods_directory.mkdir()
    Path(f"{root}{pods_directory}").mkdir(parents=True)
    path = dict(each.split("=", 1) for each in config["Env"])["PATH"]
    masthead_command = [
        "unshare",
        "--mount",
        "sh",
        "-euc",
        SANDBOX_SCRIPT,
        "confined",
        root,
        config["User"],
        path,
        pods_directory,
    ]
    with start_installation(control_plane, pods_directory, masthead_command) as installation:
        installation.deploy({"settings": {"topics": {"partitions": 2}}})
        assert "Passed" in installation.run_helm_test()
        (detector,) = installation.node.list_running_pods("detector")
        assert detector.process.process.uids().effective == 10001
        assert not any(pod.restart_count for pod in installation.node.list_running_pods())
