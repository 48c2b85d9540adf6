"""Measures every published accuracy figure: `make accuracy`."""
