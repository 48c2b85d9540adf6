"""The health of a deployment and the resolution of each problem, for `masthead status`."""
