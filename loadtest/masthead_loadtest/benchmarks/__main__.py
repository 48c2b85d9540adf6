"""`python -m masthead_loadtest.benchmarks [SECTION...]` prints Markdown tables. Use an idle machine."""

import argparse
import os
import platform
from collections.abc import Callable, Iterator

from masthead_loadtest.benchmarks import cluster, console, dismissals, embedded, growth, live, overload
from masthead_loadtest.benchmarks.metrics import Metric, print_metrics
from masthead_loadtest.data_directory import MissingReferenceError

SECTIONS: dict[str, Callable[[], Iterator[Metric]]] = {
    "minute": embedded.measure_simulated_minute,
    "real": embedded.measure_real_minute,
    "memory": embedded.measure_memory,
    "sizes": embedded.measure_sizes,
    "search": embedded.measure_search,
    "live": live.benchmark_outages,
    "start": embedded.measure_start_up,
    "growth": growth.benchmark_growth,
    "cluster": cluster.benchmark_single_process,
    "services": cluster.benchmark_process_per_service,
    "recovery": cluster.benchmark_recovery,
    "overload": overload.benchmark_overload,
    "console": console.benchmark_console_latency,
    "console-load": console.benchmark_console_load,
    "dismissals": dismissals.benchmark_dismissals,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}; default: all"
    )
    names = parser.parse_args().sections or list(SECTIONS)
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"unknown section {', '.join(unknown)}; expected one of {', '.join(SECTIONS)}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for name in names:
        try:
            print_metrics(SECTIONS[name].__doc__ or name, SECTIONS[name]())
        except MissingReferenceError as error:
            print(f"\nThe remaining metrics are skipped: {error}")


if __name__ == "__main__":
    main()
