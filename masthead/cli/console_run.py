"""`masthead run --console`: serves the operator console during the run and after it."""

import time
from concurrent.futures import Future
from dataclasses import replace

from masthead.cli.exits import StopEvent, print_warning
from masthead.console import Console, serve_console
from masthead.review.loading import load_results
from masthead.review.resumption import ResumptionPlan, plan_resumption
from masthead.review.saved_run import read_saved_run
from masthead.terminal import sanitize_text
from masthead.workflows.reporter import Outcome
from masthead.workflows.run import RunWorkflow


def run_with_console(workflow: RunWorkflow, stop: StopEvent) -> int:
    """Return the exit code. Stopping the console after the run has finished does not change it."""
    settings, plan = workflow.settings, ResumptionPlan()
    if not workflow.overwrite:
        plan = plan_resumption(workflow.locations, workflow.output_directory)
        pending = plan.locations_by_name
        workflow = replace(workflow, locations=list(pending.values()), stream_names=list(pending))
    saved_results = [read_saved_run(path, settings, source) for path, source in plan.finished_runs.items()]
    with serve_console(settings, workflow.output_directory, stop, saved_results) as console:
        console.server.add_done_callback(_warn_if_failed)
        print(f"Console: {console.link}", flush=True)
        for directory, results in zip(plan.finished_runs, saved_results, strict=True):
            print(
                f"{sanitize_text(directory)}: resumed. To analyse the recording again, add --overwrite.",
                flush=True,
            )
            for warning in load_results(console, results):
                print_warning(warning)
        outcomes = workflow.execute(console)
        exit_code = stop.get_exit_code(outcomes)
        if not stop.is_set() and (saved_results or set(outcomes) != {Outcome.FAILED}):
            wait_for_stop(console, stop)
    return exit_code


def wait_for_stop(console: Console, stop: StopEvent) -> None:
    print("The console stays up until Ctrl-C.", flush=True)
    # `stop.wait()` could deadlock: the signal handler calls `stop.set()` on this same thread.
    while not (stop.is_set() or console.server.done()):
        time.sleep(0.1)


def _warn_if_failed(server: Future[None]) -> None:
    if server.exception():
        print_warning("The console has failed. The run continues, and the error is printed when it ends.")
