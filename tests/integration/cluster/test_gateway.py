"""Gateways of a cluster, in real Chromium."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event
from types import SimpleNamespace

from playwright.sync_api import expect

from masthead_gateway.schemas import VerdictRequest
from masthead_gateway.settings import GatewaySettings
from masthead_gateway.state.store import GatewayState
from masthead_gateway.verdicts import topic_journal
from masthead_gateway.verdicts.decisions import create_verdict
from masthead_gateway.verdicts.topic_journal import TopicJournal
from masthead_loadtest.local_cluster.process import find_free_port
from masthead_loadtest.local_cluster.services import ALL_SERVICES
from masthead_loadtest.polling import wait_until
from masthead_loadtest.scripted import ScriptedFlight, ScriptedTarget
from masthead_shared.kafka.clients import read_to_end
from masthead_shared.redis.evidence import RedisEvidenceStore
from masthead_shared.v1.console_pb2 import JournalEntry, Preview
from tests.support.console_page import assert_verdict_survives_restart, open_console_page
from tests.support.gateway_harness import OPERATOR, TOKENS, create_http_client


def test_verdicts_and_person_tracks_are_shared_and_survive_restarts(browser, deploy, long_flight):
    deployment = deploy(gateway=TOKENS)
    gateway = deployment.create_process("gateway", settings={"gateway": {"port": find_free_port()}})
    gateway.launch(wait=False)
    (pipeline,) = deployment.start_services(ALL_SERVICES)
    gateway.wait_until_serving()
    deployment.add_stream(long_flight, "drone", paced=True)
    with open_console_page(browser, f"{gateway.console_url}#token={OPERATOR}") as page:
        assert_verdict_survives_restart(page, lambda: gateway.stop(signal.SIGKILL), gateway.launch)
        pipeline.stop(signal.SIGKILL)
        expect(page.locator("#not-looking")).to_contain_text("drone")
        expect(page.locator("#people")).not_to_contain_text("in view")

        # This gateway replays no tracks, so its person positions come only from the journal.
        (second,) = deployment.start_services(["gateway"], settings={"gateway": {"recall_h": 1e-6}})
        with (
            create_http_client(gateway.console_url, OPERATOR) as one,
            create_http_client(second.console_url, OPERATOR) as other,
        ):

            def get_person_positions(api):
                tracks = api.get("snapshot").json()["tracks"]
                return {track["id"]: track["position"] for track in tracks if track["person"]}

            wait_until(
                lambda: get_person_positions(one) and get_person_positions(other) == get_person_positions(one)
            )
            alert_id = page.locator("#new .card.person").first.get_attribute("data-id")
            other.put(f"alerts/{alert_id}/verdict", json={"decision": "closed"}).raise_for_status()
            expect(page.locator(f'#resolved .card[data-id="{alert_id}"]')).to_contain_text("Closed by")
    assert OPERATOR not in gateway.read_output()


def test_pruning_bounds_the_verdicts_topic_and_the_frames_in_redis(deploy, monkeypatch):
    cluster, flight = deploy().cluster, ScriptedFlight()
    evidence = RedisEvidenceStore(cluster.redis, cluster.settings.cluster.prefix, 2500, 60)
    for _ in range(4):
        evidence.put(Preview(update={"header": flight.observe_targets().header}, jpeg=bytes(1000)))
    assert [evidence.get(flight.run_id, index) is not None for index in range(4)] == [
        False,
        False,
        True,
        True,
    ]

    def list_topic_keys():
        partition, keys = cluster.topics.list_partitions(cluster.topics.verdicts)[0], set()
        with closing(cluster.create_consumer()) as consumer:
            consumer.assign([partition])
            for record in read_to_end(consumer, [partition]):
                (keys.add if record.value else keys.discard)(record.key.decode())
        return keys

    unanswered, closed = (flight.create_alert(ScriptedTarget(number)) for number in (1, 2))
    verdict = create_verdict(closed, VerdictRequest(decision="closed"), "ana")
    later_s, stop = time.time() + 365 * 86_400, Event()
    state = GatewayState(GatewaySettings(history_size=0), clock=lambda: later_s)
    journal = TopicJournal(cluster, state)
    with ThreadPoolExecutor(1) as executor:
        executor.submit(journal.consume_entries, stop)
        try:
            journal.save(
                [
                    JournalEntry(format_version=1, alert=unanswered),
                    JournalEntry(format_version=1, verdict=verdict),
                ]
            )
            state.get_changes()
            journal.compact()
            assert list_topic_keys() == {f"alert/{unanswered.id}", f"verdict/{closed.id}"}
            monkeypatch.setattr(topic_journal, "time", SimpleNamespace(time=lambda: later_s))
            journal.compact()
            assert list_topic_keys() == {f"alert/{unanswered.id}"}
        finally:
            stop.set()
