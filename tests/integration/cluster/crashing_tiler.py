"""`masthead`, with a tiler that fails in a different way on each of three segments per run."""

import os
import signal

from masthead.cli.main import main
from masthead_tiler.stage import Tiler

EXCEPTION_SEQUENCE, KILL_SEQUENCE, OVERSIZED_SEQUENCE = 4, 8, 12


def inject_failures(process):
    def wrapper(self, jobs):
        outputs = process(self, jobs)
        for segment in (job.segment for job in jobs if job.segment.frames):
            if segment.header.sequence == EXCEPTION_SEQUENCE:
                raise ZeroDivisionError("injected failure")
            if segment.header.sequence == KILL_SEQUENCE:
                os.kill(os.getpid(), signal.SIGKILL)
            if segment.header.sequence == OVERSIZED_SEQUENCE:
                segment.header.versions["padding"] = "x" * 2_000_000
        return outputs

    return wrapper


if __name__ == "__main__":
    Tiler.process = inject_failures(Tiler.process)
    main()
