"""Runs services in this process: `masthead serve`."""
