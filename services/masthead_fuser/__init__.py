"""Fuses tracklets into confirmed tracks with persistent ids, and raises alerts."""
