"""`masthead serve`, with an ingest that exits when it opens a source whose name contains `poison`."""

import os

from masthead.cli.main import main
from masthead_ingest.cluster import sources

open_source = sources.open_source


def open_or_exit(location, *arguments, **options):
    if "poison" in location:
        os._exit(9)
    return open_source(location, *arguments, **options)


if __name__ == "__main__":
    sources.open_source = open_or_exit
    main()
