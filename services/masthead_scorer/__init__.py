"""Computes an anomaly score for each tile and merges the tiles into regions."""
