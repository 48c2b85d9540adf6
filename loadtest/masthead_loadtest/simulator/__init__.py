"""Seeded flights over simulated water, with ground truth and telemetry."""
