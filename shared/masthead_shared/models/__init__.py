"""Model directories and inference runtimes."""
