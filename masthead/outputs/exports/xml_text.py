"""Serializes XML incrementally, so that memory does not grow with the number of objects."""

import re
from html import escape

XML_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
_INVALID_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def format_element(tag: str, text: object) -> str:
    """Characters that XML 1.0 cannot represent become U+FFFD."""
    return f"<{tag}>{escape(_INVALID_CHARACTERS.sub('\ufffd', str(text)), quote=False)}</{tag}>"
