"""The flight simulator, the load test, local clusters and the benchmarks."""
