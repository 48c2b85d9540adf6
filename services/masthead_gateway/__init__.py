"""The operator console and the feeds for command systems."""
