"""`masthead loadtest`: replay video as many live streams against a cluster."""

import math
import re
import tempfile
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated

import typer

from masthead.cli.exits import ExitCode, print_error, print_warning, stop_on_signals
from masthead.cli.options import (
    DEFAULT_CLUSTER_ADDRESS,
    ClusterOption,
    ConfigOption,
    OverwriteOption,
    Profile,
    create_client,
    resolve_settings,
)
from masthead.cli.status import ContextOption, NamespaceOption, ReleaseOption
from masthead.terminal import sanitize_text
from masthead_loadtest.replay.shapes import DEFAULT_STEP_DURATIONS_S, Shape
from masthead_shared.errors import MastheadError

if TYPE_CHECKING:
    from masthead_loadtest.replay.plan import Step


def loadtest(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Directory for loadtest.json and report.html.")],
    video: Annotated[
        str | None, typer.Argument(metavar="[VIDEO]", help="Video of every stream.  [default: simulated]")
    ] = None,
    shape: Annotated[Shape, typer.Option(help="How the load varies over time.")] = "steady",
    streams: Annotated[int, typer.Option(metavar="N", min=1, max=10_000, help="Peak stream count.")] = 4,
    start_streams: Annotated[
        int, typer.Option(metavar="N", min=1, help="Stream count at a ramp's start and around a burst.")
    ] = 1,
    steps: Annotated[int, typer.Option(metavar="N", min=2, max=100, help="Maximum steps in a ramp.")] = 8,
    duration: Annotated[
        float | None,
        typer.Option(metavar="S", min=3, help="Seconds per step.  [default: steady 60, soak 3600, else 30]"),
    ] = None,
    settle: Annotated[
        float, typer.Option(metavar="S", min=0, help="Unevaluated seconds before each step.")
    ] = 15,
    p95_ms: Annotated[
        float | None, typer.Option(metavar="MS", min=1, help="The latency objective.  [default: 250]")
    ] = None,
    max_shed: Annotated[
        float | None, typer.Option(metavar="PERCENT", min=0, max=100, help="Shed frame limit.  [default: 0]")
    ] = None,
    allow_shedding: Annotated[
        bool, typer.Option("--allow-shedding", help="Test an overload: the defaults become 3000 ms and 100%.")
    ] = False,
    truth: Annotated[
        Path | None, typer.Option(metavar="PATH", help="VIDEO's MOTChallenge ground truth, for accuracy.")
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="Simulated frame size.  [default: 1920x1080]")
    ] = None,
    fps: Annotated[
        float | None,
        typer.Option(metavar="N", help="Frame rate if simulated, or of a directory.  [default: 30]"),
    ] = None,
    cluster: ClusterOption = DEFAULT_CLUSTER_ADDRESS,
    metrics: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="Metrics endpoint of a service, for memory and CPU. Repeatable."),
    ] = None,
    release: ReleaseOption = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    config: ConfigOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Replay video as many live streams, and check a cluster's objective. Exits with 4 if it is missed."""
    from masthead.cli.upload import upload_with_progress
    from masthead.outputs.directory import check_overwrite_allowed
    from masthead.outputs.html_report import REPORT_FILE
    from masthead_ingest.sources.recording import Recording
    from masthead_loadtest.replay import report
    from masthead_loadtest.replay.clip import read_clip
    from masthead_loadtest.replay.plan import OVERLOAD_OBJECTIVE, Objective, create_plan
    from masthead_loadtest.replay.probes import create_probes
    from masthead_loadtest.replay.runner import run_load_test

    _require_finite({"--duration": duration, "--settle": settle, "--p95-ms": p95_ms, "--max-shed": max_shed})
    if start_streams > streams:
        raise MastheadError(f"--start-streams {start_streams} is more than --streams {streams}. Lower it.")
    if (size and video) or (truth and not video):
        raise MastheadError(
            "--size cannot be used with VIDEO, and --truth requires VIDEO. Remove the option."
        )
    default_objective = OVERLOAD_OBJECTIVE if allow_shedding else Objective()
    objective = Objective(
        p95_ms=p95_ms or default_objective.p95_ms,
        max_shed_percent=default_objective.max_shed_percent if max_shed is None else max_shed,
    )
    step_duration_s = duration or DEFAULT_STEP_DURATIONS_S[shape]
    plan = create_plan(
        shape, start_streams, streams, objective, settle, step_duration_s, ramp_step_count=steps
    )
    ingest = resolve_settings(Profile.default, config, ingest={"fps": fps}).ingest
    check_overwrite_allowed(out, overwrite)
    probes = create_probes(metrics or [], release, namespace, context)

    with ExitStack() as stack:
        client = stack.enter_context(create_client(cluster, config))
        if other_stream_count := len(client.streams()):
            print_warning(
                f"streams already playing ({other_stream_count}) add to the load, and may also shed frames."
            )
        stop = stack.enter_context(stop_on_signals())
        source = video or _simulate_clip(
            Path(stack.enter_context(tempfile.TemporaryDirectory())), size, fps, stop
        )
        clip = read_clip(source, truth, ingest)
        upload_id = stack.enter_context(upload_with_progress(client, Recording(clip.path), stop))
        directory = stack.enter_context(
            report.open_report_directory(out, overwrite=overwrite, input_paths=[clip.path])
        )
        typer.echo(
            f"The test takes about {math.ceil(plan.total_duration_s / 60)} min. Ctrl-C ends it early.",
            err=True,
        )
        results = run_load_test(client, clip, upload_id, plan, probes, stop, _print_step)
        report.write_results(results, directory)

    for warning in results.warnings:
        print_warning(warning)
    report.print_results(results)
    typer.echo(sanitize_text(f"Report: {out / REPORT_FILE}"))
    if stop.is_set():
        raise typer.Exit(stop.get_exit_code([]))
    if results.partial:
        print_error(results.partial_reason)
    raise typer.Exit(
        ExitCode.FAILED
        if results.partial
        else ExitCode.COMPLETE
        if results.passed
        else ExitCode.OBJECTIVE_MISSED
    )


def _require_finite(options: dict[str, float | None]) -> None:
    for name, value in options.items():
        if value is not None and not math.isfinite(value):
            raise MastheadError(f"{name}: is {value}. Give a number.")


def _simulate_clip(directory: Path, size: str | None, fps: float | None, stop: Event) -> Path:
    from masthead.cli.display import create_progress_bars
    from masthead_loadtest.replay.clip import SIMULATED_DURATION_S, simulate_clip
    from masthead_loadtest.simulator.recording import read_scenario

    size_match = re.fullmatch(r"(\d{1,5})x(\d{1,5})", size or "1920x1080")
    if not size_match:
        raise MastheadError(f"--size {size}: is not WIDTHxHEIGHT. Write it like 1280x720.")
    scenario = read_scenario(
        None,
        width=int(size_match[1]),
        height=int(size_match[2]),
        fps=fps or 30,
        duration_s=SIMULATED_DURATION_S,
    )
    with create_progress_bars() as progress:
        task = progress.add_task("Simulating", total=scenario.frame_count)

        def on_frame() -> None:
            if stop.is_set():
                raise MastheadError("The test was not started, because the command was stopped.")
            progress.advance(task)

        return simulate_clip(scenario, directory, on_frame)


def _print_step(step: Step) -> None:
    typer.echo(f"Playing {step.streams} stream{'s' if step.streams > 1 else ''}", err=True)
