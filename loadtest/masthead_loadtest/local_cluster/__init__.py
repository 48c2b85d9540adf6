"""Kafka, Redis and the services as local processes that listen on loopback only."""
