"""A cluster resumes from the topics of a released version, and the documented client examples run."""

import base64
import gzip
import json
import shutil
from contextlib import closing

import av
import httpx
import numpy as np
from kafka import KafkaProducer

from masthead.client import Client
from masthead_loadtest.local_cluster.process import find_free_port
from masthead_loadtest.polling import wait_until
from masthead_shared.v1.alerts_pb2 import Alert
from masthead_shared.v1.dead_letter_pb2 import DeadLetter
from masthead_shared.v1.streams_pb2 import StreamRecord
from masthead_shared.v1.tracks_pb2 import TrackUpdate
from tests.support.samples import SAMPLES_V1, list_python_examples

FRAME_COUNT, STORED_SEGMENT_COUNT = 40, 12
TOKEN = "v" * 16
SERVICE_NAMES = ["ingest", "tiler", "encoder", "scorer", "detector", "assist", "fuser", "gateway"]


def restore_topics(deployment):
    """Write the stored records to the deployment's topics, and return the stored run."""
    records = map(json.loads, gzip.decompress((SAMPLES_V1 / "topics.jsonl.gz").read_bytes()).splitlines())
    prefix = deployment.settings.cluster.prefix
    with closing(KafkaProducer(bootstrap_servers=deployment.broker.address)) as producer:
        for record in records:
            value = record["value"] and base64.b64decode(record["value"])
            topic = f"{prefix}.{record['topic']}"
            producer.send(topic, value, record["key"].encode(), partition=record["partition"]).get(60)
            if record["topic"] == "streams":
                run = StreamRecord.FromString(value)
    return run


def list_track_ids(updates):
    return {event.track_id for update in updates for event in update.events if event.points}


def test_run_resumes_from_released_checkpoints_with_its_tracks_and_verdict(deploy):
    port = find_free_port()
    deployment = deploy(gateway={"port": port, "viewer_tokens": [TOKEN]})
    run = restore_topics(deployment)
    deployment.start_services(SERVICE_NAMES)
    status = deployment.wait_for_end(run)

    updates = deployment.list_messages(TrackUpdate, run)
    assert not status.end.partial
    assert [update.header.sequence for update in updates] == list(range(len(updates)))
    assert updates[-1].frames_analysed == FRAME_COUNT
    stored_track_ids = list_track_ids(updates[:STORED_SEGMENT_COUNT])
    assert len(stored_track_ids) == 3
    assert list_track_ids(updates[STORED_SEGMENT_COUNT:]) == stored_track_ids
    assert deployment.list_messages(DeadLetter) == []
    first_alert, _ = deployment.list_messages(Alert, run)

    def get_decision():
        url, headers = f"http://127.0.0.1:{port}/api/v1/snapshot", {"Authorization": f"Bearer {TOKEN}"}
        alerts = httpx.get(url, headers=headers, trust_env=False).json()["alerts"]
        return {alert["id"]: alert["decision"] for alert in alerts}.get(first_alert.id)

    wait_until(lambda: get_decision() == "confirmed")


def test_documented_client_examples_run(deploy, tmp_path, monkeypatch, subtests):
    address = f"127.0.0.1:{(port := find_free_port())}"
    sources = {"allowed_url_schemes": ["rtsp"], "allowed_hosts": ["127.0.0.1"]}
    deploy(grpc={"port": port}, sources=sources).start_services(SERVICE_NAMES)
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAMPLES_V1 / "flight/flight.mp4", tmp_path)
    shutil.copy(SAMPLES_V1 / "stills/000001.jpg", tmp_path / "sea.jpg")
    with av.open("flight.mp4") as container:
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)][:3]
    features = np.random.default_rng(0).normal(size=(2, 30, 4))

    with Client(address) as client:
        client.add_stream("drone-1", location=f"rtsp://127.0.0.1:{find_free_port()}/drone")
        for example in list_python_examples(needs_cluster=True):
            (code,), printed = example.values, []
            variables = {
                "print": lambda *values, printed=printed: printed.append(values),
                "cluster": client,
                "frames": frames,
                "my_boxes": {0: [(100, 100, 20, 20)]},
                "features": features[0],
                "other_features": features[1],
                "ask_a_person": lambda index: "swimmer" if index % 2 else "water",
            }
            with subtests.test(example.id):
                exec(code.replace("127.0.0.1:50051", address), variables)
                assert bool(printed) == ("print" in code)
