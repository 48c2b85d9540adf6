"""Disables the thread pools of numerical libraries, which would compete with the stages for CPU."""

import os
import sys


def use_one_thread_per_library() -> None:
    """Call this only in a process that Masthead owns, before numpy is imported and reads the variables."""
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    sys.setswitchinterval(0.0005)  # by default the decoder waits 5 ms for the GIL, several times per frame
    import cv2

    cv2.setNumThreads(1)
