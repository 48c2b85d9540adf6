"""Writes 71 frames of a run into the directory given as its argument, then sends itself SIGKILL."""

import os
import signal
import sys
from pathlib import Path

from masthead.outputs.run_writer import RunWriter
from masthead.outputs.settings import OutputSettings
from masthead_loadtest.polling import wait_until
from tests.support.outputs import UpdateFactory, make_event, make_frame_reader

settings = OutputSettings(checkpoint_s=0)
writer = RunWriter(Path(sys.argv[1]), source="", frames=make_frame_reader(range(99)), settings=settings)
flight = UpdateFactory()
writer.write(flight.make_update(69, make_event(1, range(70), kind="start")))
wait_until(lambda: writer._video.written_frame_count >= 70)
writer.write(flight.make_update(70, make_event(1, [70]), settled_frame=70))
os.kill(os.getpid(), signal.SIGKILL)
