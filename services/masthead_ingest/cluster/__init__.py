"""Ingest as a service: the stream registry, and the replicas among which the streams are distributed."""
