import pytest

from masthead_loadtest.benchmarks import growth, inputs, workloads
from masthead_loadtest.simulator.scenario import Scenario


@pytest.fixture(autouse=True)
def small_inputs(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(inputs, "CACHE_DIRECTORY", tmp_path_factory.getbasetemp() / "growth")
    monkeypatch.setattr(
        workloads, "_CLIP_SCENARIO", Scenario(width=320, height=180, duration_s=0.4, camera="hover")
    )


@pytest.mark.parametrize("case", growth.CASES, ids=lambda case: case[2].__name__)
def test_every_workload_runs(case):
    assert growth.measure_cpu_s(case[2], 1) > 0


@pytest.mark.parametrize(
    "workload",
    [workloads.prepare_subtitle_parsing, workloads.prepare_csv_parsing, workloads.prepare_klv_parsing],
)
def test_generated_logs_are_parsed_completely(workload):
    with workload(2) as read:
        last_reading = read().interpolate(1.9)
    assert (last_reading.latitude, last_reading.pitch_deg) == pytest.approx((54.300057, 80), abs=1e-5)


def test_saved_run_scores_perfectly_against_itself():
    with workloads.prepare_run_evaluation(21) as evaluate:
        scores = evaluate().variants[0].tracks
    assert (scores.identity.hota, scores.objects_found) == (pytest.approx(1), 20)
