"""Prints the accuracy figures as Markdown."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Annotated

import typer

from masthead.cli.exits import ExitCode, print_error
from masthead_loadtest.accuracy.sections import SECTIONS, SLOWEST, render_section
from masthead_shared.errors import MastheadError
from masthead_shared.runners.threads import use_one_thread_per_library


def main(
    sections: Annotated[
        list[str] | None, typer.Argument(metavar="[SECTION]...", help=f"Any of {', '.join(SECTIONS)}.")
    ] = None,
    held_out_model: Annotated[
        Path | None,
        typer.Option(help="A detector trained without the swimmers flight and low frames above 700."),
    ] = None,
    jobs: Annotated[int, typer.Option(min=1, help="Sections measured in parallel.")] = 2,
) -> None:
    """Measure all sections, or those named, at the default settings."""
    use_one_thread_per_library()
    selected = list(dict.fromkeys(sections or SECTIONS))
    if unknown := set(selected) - set(SECTIONS):
        raise typer.BadParameter(f"unknown section {min(unknown)}. Choose from {', '.join(SECTIONS)}.")
    exit_code = ExitCode.COMPLETE
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        slowest_first = dict.fromkeys(name for name in (*SLOWEST, *selected) if name in selected)
        results = {name: pool.submit(render_section, name, held_out_model) for name in slowest_first}
        for name in selected:
            try:
                print(results[name].result(), flush=True)
            except (MastheadError, OSError) as error:
                print_error(f"{name}: {error}")
                exit_code = ExitCode.FAILED
    raise typer.Exit(exit_code)


if __name__ == "__main__":
    typer.run(main)
