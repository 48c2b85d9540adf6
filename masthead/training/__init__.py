"""Prepares users' videos and images for the services' trainers."""
