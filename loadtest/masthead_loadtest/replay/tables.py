"""The headline and tables of a load test, for the terminal and the report."""

from masthead_evaluation.report.tables import Table, format_number, format_percent
from masthead_loadtest.replay.results import LoadTestResults


def format_headline(results: LoadTestResults) -> str:
    max_stream_count = results.most_streams
    if results.partial:
        return "The test did not finish"
    if results.shape != "ramp" or not results.passed or max_stream_count is None:
        return "The objective was met" if results.passed else "The objective was missed"
    prefix = "At least " if max_stream_count == results.steps[-1].streams else ""
    return f"{prefix}{max_stream_count} stream{'s meet' if max_stream_count > 1 else ' meets'} the objective"


def create_tables(results: LoadTestResults) -> list[Table]:
    accuracy_tables = (
        [_create_accuracy_table(results)] if any(step.accuracy for step in results.steps) else []
    )
    return [_create_checks_table(results), _create_steps_table(results), *accuracy_tables]


def _create_checks_table(results: LoadTestResults) -> Table:
    frames, generator = results.frames, results.generator
    return Table(
        "Checks",
        ["What", "Measured", "Limit", "Result"],
        [
            [check.what, check.measured, check.limit, _format_outcome(check.passed)]
            for check in results.checks
        ],
        f"In all, {frames.analysed:,} frames were analysed, {frames.shed:,} shed and {frames.lost:,} lost. "
        "Ingest played the streams by its own clock. Results reached the generator within "
        f"{format_number(generator.delivery_p95_ms, 0)} ms at p95, which is not part of the latency.",
    )


def _create_steps_table(results: LoadTestResults) -> Table:
    columns = ["Streams", "Offered fps", "Analysed fps", "Shed %", "p50 ms", "p95 ms", "p99 ms", "Max ms"]
    return Table(
        "Steps",
        [*columns, "Keyframes/s", "Blind s", "Cores", "Objective"],
        [
            [
                str(step.streams),
                format_number(step.offered_fps, 0),
                format_number(step.traffic.analysed_fps, 1),
                format_number(step.shed_percent, 1),
                format_number(step.traffic.latency_p50_ms, 0),
                format_number(step.traffic.latency_p95_ms, 0),
                format_number(step.traffic.latency_p99_ms, 0),
                format_number(step.traffic.latency_max_ms, 0),
                f"{step.fewest_keyframes_a_second:.1f}-{step.most_keyframes_a_second:.1f}",
                format_number(step.longest_blind_s, 1),
                format_number(step.cores, 2),
                _format_outcome(step.passed),
            ]
            for step in results.steps
        ],
        "Latency is from the camera to the tracks topic. Keyframes are those of the worst and the best "
        "stream, and Blind is the longest interval between two keyframes of any stream.",
    )


def _create_accuracy_table(results: LoadTestResults) -> Table:
    return Table(
        f"Accuracy under load{' (simulated)' if results.simulated else ''}",
        ["Streams", "Frames scored", "Objects found", "HOTA", "Recall %", "Id switches", "False tracks"],
        [
            [
                str(step.streams),
                f"{scores.frames:,}",
                f"{scores.objects_found} of {scores.objects}",
                format_percent(scores.hota),
                format_percent(scores.recall),
                str(scores.id_switches),
                str(scores.false_tracks),
            ]
            for step in results.steps
            if (scores := step.accuracy)
        ],
        "On the analysed frames of up to one loop of the clip, in up to three streams.",
    )


def _format_outcome(passed: bool) -> str:
    return "met" if passed else "MISSED"
