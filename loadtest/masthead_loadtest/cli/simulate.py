"""`masthead simulate`: generate a flight or a set of training images, with ground truth."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

DEFAULT_IMAGE_SIDE_PX = 640


def simulate(
    out: Annotated[Path, typer.Option(help="Output directory.")],
    scenario: Annotated[Path | None, typer.Option(help="A scenario.json, which options override.")] = None,
    seed: Annotated[int | None, typer.Option(help="Seeds water, light, path and targets.")] = None,
    width: Annotated[int | None, typer.Option(help="In pixels.", show_default="1920; stills 640")] = None,
    height: Annotated[int | None, typer.Option(help="In pixels.", show_default="1080; stills 640")] = None,
    fps: Annotated[float | None, typer.Option(help="Frames per second.", show_default="30")] = None,
    duration: Annotated[float | None, typer.Option(help="In seconds.", show_default="20")] = None,
    swimmers: Annotated[int | None, typer.Option(help="People in the water.", show_default="5")] = None,
    boats: Annotated[int | None, typer.Option(help="Boats and jet skis.", show_default="2")] = None,
    floats: Annotated[int | None, typer.Option(help="Buoys and rescue gear.", show_default="1")] = None,
    odd_objects: Annotated[int | None, typer.Option(help="Unknown objects.", show_default="1")] = None,
    weaving: Annotated[int | None, typer.Option(help="Weaving targets.", show_default="0")] = None,
    sea_state: Annotated[float | None, typer.Option(help="0 calm to 1 rough.", show_default="0.4")] = None,
    glint: Annotated[float | None, typer.Option(help="0 none to 1 strong.", show_default="0.35")] = None,
    camera: Annotated[str | None, typer.Option(help="hover, pan or look-away.", show_default="pan")] = None,
    bit_rate: Annotated[float | None, typer.Option(help="In Mbit/s.", show_default="5 at 1080p30")] = None,
    cutouts: Annotated[Path | None, typer.Option(help="Take objects and water from labelled frames.")] = None,
    stills: Annotated[int | None, typer.Option(min=1, help="Write this many COCO images instead.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files in --out.")] = False,
) -> None:
    """Simulate a drone flight over water, with ground truth and telemetry."""
    from masthead.cli.display import create_progress_bars
    from masthead_loadtest.simulator.flight import Flight
    from masthead_loadtest.simulator.recording import read_scenario, write_flight
    from masthead_loadtest.simulator.training_images import write_training_images
    from masthead_shared.errors import MastheadError

    options = {
        "seed": seed,
        "width": width,
        "height": height,
        "fps": fps,
        "duration_s": duration,
        "swimmers": swimmers,
        "boats": boats,
        "floats": floats,
        "odd_objects": odd_objects,
        "weaving": weaving,
        "sea_state": sea_state,
        "glint": glint,
        "camera": camera,
        "bit_rate_mbit_s": bit_rate,
        "cutouts": cutouts,
    }
    overrides = {name: value for name, value in options.items() if value is not None}
    if stills is not None:
        if scenario or overrides.keys() - {"seed", "width", "height"}:
            raise MastheadError(
                "--stills randomizes each scenario: use it only with --seed, --width and --height"
            )
        overrides = {"width": DEFAULT_IMAGE_SIDE_PX, "height": DEFAULT_IMAGE_SIDE_PX, **overrides}
    parameters = read_scenario(scenario, **overrides)

    with create_progress_bars() as progress:
        on_frame = partial(
            progress.advance, progress.add_task("Simulating", total=stills or parameters.frame_count)
        )
        if stills is None:
            flight = Flight(parameters)
            video = write_flight(flight, out, overwrite=overwrite, on_frame=on_frame)
            summary = f"Simulated {len(flight)} frames with {len(flight.targets)} targets: {video}"
            if flight.cutout_library:
                summary += (
                    f"\nReal cut-outs: {', '.join(flight.cutout_library.kinds)}. Other kinds are drawn."
                )
        else:
            size = {"width": parameters.width, "height": parameters.height}
            write_training_images(
                out, stills, seed=parameters.seed, **size, overwrite=overwrite, on_image=on_frame
            )
            summary = f"Simulated {stills} stills: {out}"
    typer.echo(summary)
