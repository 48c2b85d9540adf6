from threading import Event
from types import SimpleNamespace

from masthead_shared import pacing
from masthead_shared.pacing import Pacer


def test_deadlines_follow_start_time_and_speed(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 100)
    monkeypatch.setattr(pacing, "time", clock)
    pacer = Pacer(start_s=2, speed=2)
    assert [pacer.get_delay_s(media_time_s) for media_time_s in (0, 2, 8)] == [0, 0, 3]

    clock.monotonic = lambda: 102
    assert (pacer.media_time_s, pacer.get_delay_s(8), pacer.get_deadline_s(8)) == (6, 1, 103)


def test_wait_returns_when_due_or_stopped():
    pacer, stop = Pacer(), Event()
    assert pacer.wait_until_due(0.02, stop)
    assert pacer.media_time_s >= 0.02
    stop.set()
    assert not pacer.wait_until_due(3600, stop)
