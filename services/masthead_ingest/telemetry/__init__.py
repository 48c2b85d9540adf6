"""Reads the aircraft's position and the camera's pose."""
