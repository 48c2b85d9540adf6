"""Decodes a source, stores its pixels and divides it into segments."""
