"""Uploads a recording with a progress bar on the terminal."""

from functools import partial

from masthead.cli.display import TerminalReporter
from masthead.workflows.cluster import upload_recording

upload_with_progress = partial(upload_recording, reporter=TerminalReporter())
