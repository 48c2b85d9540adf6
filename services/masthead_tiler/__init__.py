"""Selects the tiles of a keyframe that the encoder processes."""
