"""Formats untrusted text and unexpected exceptions as single lines that are safe to print."""

import traceback

from masthead_shared.security.urls import redact_urls


def sanitize_text(text: object) -> str:
    """Return `text` as one line with control characters escaped and URL credentials redacted."""
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1]
        for character in redact_urls(str(text))
    )


def describe_exception(error: Exception) -> str:
    """Return a one-line message for an exception that is not a MastheadError."""
    if isinstance(error, OSError):
        return f"{error}. Check the disk and the path."
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{error!r} at {frame.filename}:{frame.lineno}. This is a bug in Masthead: please report it."
