"""The output files of `masthead run` and `masthead scan`."""
