"""The client and the commands against one cluster, through an address that serves only ingest."""

import json
import re
import shutil
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image
from typer.testing import CliRunner

from masthead.cli.main import app
from masthead.client import Client, ClientSettings
from masthead_ingest.uploads.store import UploadStore
from masthead_loadtest.local_cluster.deployment import Deployment
from masthead_loadtest.local_cluster.process import find_free_port
from masthead_loadtest.local_cluster.services import merge_layers
from masthead_loadtest.polling import wait_until
from masthead_loadtest.simulator.recording import write_flight
from masthead_shared.errors import MastheadError
from masthead_shared.service_names import STAGES
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.streams_pb2 import STREAM_STATE_ENDED, Camera, StreamStatus
from masthead_shared.v1.tracks_pb2 import TRACK_EVENT_KIND_START, TrackUpdate
from tests.integration.cluster.conftest import FAST_FAILOVER
from tests.support.flights import get_short_flight
from tests.support.grpc_errors import expect_status

ROOT = Path(__file__).parents[3]
TOKEN = "grpc-5ecret"


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """90 frames, with telemetry beside them."""
    return write_flight(get_short_flight()[0], tmp_path_factory.mktemp("videos") / "short")


@pytest.fixture(scope="module")
def site(broker, redis_server, video, tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    camera = f"127.0.0.1:{find_free_port()}"
    settings = {
        "grpc": {"token": TOKEN},
        "player": {"max_segments_ahead": 2},
        "sources": {
            "allowed_folders": [str(video.parent)],
            "allowed_url_schemes": ["rtsp"],
            "allowed_hosts": [camera],
            "upload_folder": str(directory),
            "max_upload_megabytes": 100,
        },
    }
    with closing(
        Deployment(broker, redis_server, directory, merge_layers(FAST_FAILOVER, settings))
    ) as deployment:
        ingest = deployment.create_process("ingest", settings={"grpc": {"port": find_free_port()}})
        ingest.launch(wait=False)
        stages, others = deployment.start_services(STAGES, ["fuser", "evaluation"])
        ingest.wait_until_serving()
        with closing(
            UploadStore(deployment.cluster, deployment.registry, deployment.settings.sources)
        ) as uploads:
            yield SimpleNamespace(
                deployment=deployment,
                ingest=ingest,
                stages=stages,
                others=others,
                uploads=uploads,
                camera=camera,
            )


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("MASTHEAD_CLIENT__TOKEN", TOKEN)


@pytest.fixture(scope="module")
def completed_run(site, video):
    """The stream record and all messages of a run of the video from an allowed directory."""
    with Client(site.ingest.address, ClientSettings(token=TOKEN)) as client:
        added = client.add_stream("played", location=str(video))
        return added.record, list(client.watch_run(added))


def run_masthead(*arguments):
    """Run the command in this process, which avoids the import time."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@contextmanager
def start_masthead(*arguments):
    command = [sys.executable, "-m", "masthead", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def read_output_files(directory):
    """Return the files' contents without the run id and timing, which differ between runs."""
    summary = json.loads((directory / "summary.json").read_text())
    run_id = summary.pop("run_id").encode()
    del summary["timing"]
    files = {path.name: path.read_bytes().replace(run_id, b"") for path in directory.iterdir()}
    return files | {"summary.json": summary, "report.html": None}


def wait_for_run(site, name):
    return wait_until(lambda: site.deployment.registry.find_stream(name), 120)


def assert_cleaned_up(site):
    deployment = site.deployment
    wait_until(lambda: not deployment.registry.list_streams() and not site.uploads.list_uploads())
    partitions = deployment.cluster.topics.list_partitions(deployment.cluster.topics.uploads)
    with closing(deployment.cluster.create_consumer()) as consumer:
        wait_until(lambda: consumer.beginning_offsets(partitions) == consumer.end_offsets(partitions))
    assert not list(deployment.directory.glob("masthead-uploads-*/*/"))


def test_run_writes_the_embedded_files_although_its_ingest_is_killed(site, video, tmp_path):
    with start_masthead(
        "run", video, "--out", tmp_path / "cluster", "--cluster", site.ingest.address
    ) as command:
        run = wait_for_run(site, "flight")
        site.deployment.wait_until(lambda: site.deployment.list_messages(TrackUpdate, run))
        site.stages.send_signal(signal.SIGSTOP)
        site.ingest.stop(signal.SIGKILL)
        site.stages.send_signal(signal.SIGCONT)
        site.ingest.launch()
        run_masthead("run", video, "--out", tmp_path / "embedded")
        _, errors = command.communicate(timeout=180)
    assert command.returncode == 0, errors
    assert "Trying again" in errors
    assert site.deployment.wait_for_end(run).epoch == 1
    cluster_files = read_output_files(tmp_path / "cluster/flight")
    assert cluster_files == read_output_files(tmp_path / "embedded/flight")
    assert {"annotated.mp4", "tracks.geojson"} <= set(cluster_files)
    assert cluster_files["summary.json"]["alerts"]
    assert_cleaned_up(site)


def test_sequence_is_uploaded_with_its_detections_rate_and_telemetry(site, video, tmp_path):
    flight, images = get_short_flight()
    (tmp_path / "seq/frames").mkdir(parents=True)
    (tmp_path / "seq/seqinfo.ini").write_text("[Sequence]\nimDir=frames\nframeRate=5\n")
    with (tmp_path / "det.txt").open("w") as lines:
        for index in range(12):
            Image.fromarray(images[index]).save(tmp_path / f"seq/frames/{index + 1}.jpg")
            lines.writelines(
                f"{index + 1},-1,{','.join(map(str, each.box))},1\n" for each in flight.truth(index)
            )
    flags = ["--detections", tmp_path / "det.txt", "--fps", 30, "--no-video"]
    flags += ["--telemetry", video.with_suffix(".csv"), "--takeoff-height", 9]
    run_masthead(
        "run", tmp_path / "seq", "--out", tmp_path / "cluster", "--cluster", site.ingest.address, *flags
    )
    run_masthead("run", tmp_path / "seq", "--out", tmp_path / "embedded", *flags)
    cluster_files = read_output_files(tmp_path / "cluster/seq")
    assert cluster_files == read_output_files(tmp_path / "embedded/seq")
    assert cluster_files["summary.json"]["tracks_with_position"] == 2
    assert_cleaned_up(site)


def test_ctrl_c_removes_the_stream_and_leaves_partial_results(site, long_flight, tmp_path):
    summary_file = tmp_path / long_flight.stem / "summary.json"
    arguments = ["--out", tmp_path, "--no-video", "--cluster", site.ingest.address]
    with start_masthead("run", long_flight, *arguments) as command:
        wait_until(summary_file.exists, 120)
        command.send_signal(signal.SIGINT)
        command.communicate(timeout=120)
    summary = json.loads(summary_file.read_text())
    assert (command.returncode, summary["partial"]) == (130, True)
    assert 0 < summary["frames"] < 9000
    assert_cleaned_up(site)


@pytest.mark.parametrize("flags", [["--no-assist"], ["--profile", "paper"], ["--device", "cpu"]])
def test_flags_that_cannot_reach_the_services_are_refused(site, video, tmp_path, flags):
    with pytest.raises(MastheadError, match=f"{flags[0]} cannot be used with --cluster"):
        run_masthead("run", video, "--out", tmp_path, "--cluster", site.ingest.address, *flags)


def test_one_upload_plays_as_several_streams_that_any_fuser_lists(site, long_flight):
    topics = site.deployment.cluster.topics
    names = sorted(
        {topics.get_partition(topics.tracks, name).partition: name for name in "abcdefgh"}.values()
    )
    with Client(site.ingest.address) as client, Client(site.others.address) as fuser:
        stalled = client.watch()  # never read
        with client.upload(long_flight) as upload_id:
            for name in names:
                client.add_stream(name, upload_id=upload_id, paced=True)
            with expect_status("ALREADY_EXISTS"):
                client.add_stream(names[0], upload_id=upload_id)
            with expect_status("INVALID_ARGUMENT", "camera.pitch_deg"):
                client.add_stream("tilted", upload_id=upload_id, camera=Camera(pitch_deg=200))
        with expect_status("NOT_FOUND", "released"):
            client.add_stream("late", upload_id=upload_id)

        wait_until(lambda: [run.stream for run in fuser.tracks() if run.tracks] == names)
        assert [run.stream for run in fuser.tracks(names[1])] == [names[1]]
        with closing(fuser.watch(names[1], kinds=[TrackUpdate])) as updates:
            assert next(updates).header.stream == names[1]
        assert len(list(site.deployment.directory.glob("masthead-uploads-*/*/"))) == 1
        wait_until(lambda: [each.status.paced for each in client.streams()] == [True, True])
        for name in names:
            with expect_status("NOT_FOUND"):
                client.remove_stream(name, run_id="another")
            client.remove_stream(name)
        assert_cleaned_up(site)
        assert not fuser.tracks()
        stalled.close()


def test_oversized_aborted_and_invalid_uploads_are_cleaned_up(site, video, tmp_path):
    def abort_upload(*_):
        raise MastheadError("aborted")

    large, text = tmp_path / "large.mp4", tmp_path / "text.mp4"
    with large.open("wb") as file:
        file.truncate(101_000_000)
    text.write_text("not a video")
    with Client(site.ingest.address) as client:
        with expect_status("RESOURCE_EXHAUSTED", "max_upload_megabytes"), client.upload(large):
            pass
        with (
            pytest.raises(MastheadError, match="aborted"),
            client.upload(video, progress=abort_upload, detections=text),
        ):
            pass
        with client.upload(text) as upload_id:
            *_, last = client.watch_run(client.add_stream("text", upload_id=upload_id))
    assert last.end.partial
    assert last.end.detail.startswith("source/text.mp4: is not a video")
    assert_cleaned_up(site)


def test_commands_manage_a_url_and_never_show_its_password(site, tmp_path):
    cluster_flags = ["--cluster", site.ingest.address]
    output = run_masthead(
        "streams", "add", f"rtsp://pilot:5ecret@{site.camera}/5ecret", "--name", "mast", *cluster_flags
    )
    output += wait_until(
        lambda: re.search(r"mast .*NOT LOOKING", run_masthead("streams", "list", *cluster_flags))
    )[0]
    output += run_masthead("streams", "list", "--json", *cluster_flags)
    with expect_status("PERMISSION_DENIED"):
        run_masthead("streams", "add", "--remote", tmp_path, *cluster_flags)
    output += run_masthead("streams", "remove", "mast", *cluster_flags)
    output += run_masthead("watch", "mast", "--since", 600, "--until-end", "--json", *cluster_flags)
    assert f"rtsp://{site.camera}/***" in output
    assert "5ecret" not in output + site.ingest.read_output()
    assert_cleaned_up(site)


def test_run_messages_end_with_the_status_and_watch_prints_them(site, completed_run):
    record, messages = completed_run
    updates = [each for each in messages if isinstance(each, TrackUpdate)]
    alerts = [each for each in messages if isinstance(each, Alert)]
    assert [update.header.sequence for update in updates] == list(range(len(updates)))
    assert sum(update.alert_count for update in updates) == len(alerts) > 0
    assert isinstance(messages[-1], StreamStatus)
    assert (messages[-1].state, messages[-1].frames_analysed) == (STREAM_STATE_ENDED, 90)
    output = run_masthead(
        "watch", record.stream, "--since", 600, "--until-end", "--cluster", site.others.address
    )
    assert output.count("ALERT") == len(alerts)
    assert output.endswith("played: ended\n")


def test_ended_run_is_listed_and_scored_from_its_topics(site, completed_run, video):
    record, messages = completed_run
    events = [event for each in messages if isinstance(each, TrackUpdate) for event in each.events]
    truth = (video.parent / "gt/gt.txt").read_bytes()
    with Client(site.others.address) as client:
        (run,) = client.tracks(record.stream, record.run_id)
        scores = client.score_run(truth, record.stream, class_names=["swimmer", "boat", "float"])
        with expect_status("NOT_FOUND"):
            client.score_run(truth, record.stream, "another")
    assert {track.track_id for track in run.tracks if track.ended} == {event.track_id for event in events}
    assert (scores.objects_found, scores.simulated, scores.partial_reason) == (2, True, "")
    assert scores.objects_alerted


@pytest.mark.slow
def test_java_consumer_built_from_the_contracts_alone_reads_the_tracks(
    deploy, completed_run, programs, tmp_path
):
    for directory in "protos", "examples":
        shutil.copytree(ROOT / directory, tmp_path / directory, ignore=shutil.ignore_patterns("target"))
    project, jit_option = tmp_path / "examples/java-consumer", "-XX:TieredStopAtLevel=1"
    environment = programs.maven_environment | {"MAVEN_OPTS": jit_option}
    subprocess.run([programs.maven, "-B", "-q"], cwd=project, env=environment, check=True)

    updates = [each for each in completed_run[1] if isinstance(each, TrackUpdate)]
    deployment = deploy()
    topics, producer = deployment.cluster.topics, deployment.cluster.create_producer()
    for update in updates[:-1] + updates:  # as after a crash
        producer.send(topics.get_partition(topics.tracks, "played"), "played", update.SerializeToString())
    producer.flush()
    java = [programs.java, jit_option, "-cp", "target/classes:target/dependency/*", "TrackConsumer"]
    arguments = [deployment.broker.address, topics.tracks, "--until-end"]
    lines = subprocess.check_output([*java, *arguments], cwd=project, text=True, timeout=180)
    started = [event for each in updates for event in each.events if event.kind == TRACK_EVENT_KIND_START]
    assert re.findall(r"START (\S+) (\S+) within", lines) == [(each.track_id, each.label) for each in started]
    assert started
    assert lines.endswith("played (replay) ended after 90 frames\n")
