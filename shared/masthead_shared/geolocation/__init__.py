"""Converts between pixel coordinates and geographic positions."""
