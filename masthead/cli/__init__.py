"""The `masthead` command: argument parsing and printing. Imports are deferred to keep `--help` fast."""
