"""Trains the detector on any labelled frames. Needs the `train` extra."""
