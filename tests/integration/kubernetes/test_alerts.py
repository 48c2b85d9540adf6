"""The alert rules, under promtool."""

import shutil
import subprocess

import pytest
import yaml

from tests.integration.kubernetes.release import render_chart

RELEASE_LABELS = 'namespace="coast",job="masthead-metrics"'
HEALTHY_SERIES = {
    'up{container="gateway"': "1x40",
    'up{container="fuser"': "1x40",
    'masthead_streams{state="playing"': "3x40",
    'masthead_streams{state="waiting"': "0x40",
    'masthead_streams{state="not_looking"': "0x40",
    'masthead_busy_share{service="fuser"': "0.6x40",
    'masthead_lag_segments{service="fuser"': "2x40",
    'masthead_frames_total{service="fuser"': "0+2700x40",
    'masthead_shed_frames_total{service="ingest"': "0+10x40",
    'masthead_lost_frames_total{service="assist"': "7x40",
    'masthead_dead_letters_total{service="assist",reason="crashed"': "0x40",
    'masthead_frame_age_seconds_bucket{service="fuser",le="0.25"': "0+450x40",
    'masthead_frame_age_seconds_bucket{service="fuser",le="5.0"': "0+450x40",
    'masthead_frame_age_seconds_bucket{service="fuser",le="+Inf"': "0+450x40",
}
"""Twenty minutes of samples from a healthy release."""
FAILING_SERIES_BY_ALERT = {
    "MastheadNotLooking": {'masthead_streams{state="not_looking"': "0x36 1x3"},
    "MastheadStreamsWaiting": {'masthead_streams{state="waiting"': "0x36 2x3"},
    "MastheadIngestDown": {
        name: "1x30 stale" for name in HEALTHY_SERIES if name.startswith("masthead_streams")
    },
    "MastheadConsoleDown": {'up{container="gateway"': "1x30 stale"},
    "MastheadReplicaDown": {'up{container="fuser"': "0x40"},
    "MastheadTracksLate": {'masthead_frame_age_seconds_bucket{service="fuser",le="0.25"': "0+300x40"},
    "MastheadShedding": {'masthead_shed_frames_total{service="ingest"': "0+900x40"},
    "MastheadStageSaturated": {'masthead_busy_share{service="fuser"': "0.97x40"},
    "MastheadLagging": {'masthead_lag_segments{service="fuser"': "900x40"},
    "MastheadFramesLost": {'masthead_lost_frames_total{service="assist"': "7x36 13x3"},
    "MastheadDeadLetters": {'masthead_dead_letters_total{service="assist",reason="crashed"': "0x36 1x3"},
}


def build_test_case(failing_series, expected_alerts):
    """Build a promtool test. It includes another release's failing series, which must fire no alert."""
    series = [
        {"series": f"{name},{RELEASE_LABELS}}}", "values": values}
        for name, values in (HEALTHY_SERIES | failing_series).items()
    ]
    series.append({"series": 'masthead_streams{state="not_looking",namespace="other"}', "values": "5x40"})
    expected = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in expected_alerts]
    query = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "20m"}
    return {
        "interval": "30s",
        "input_series": series,
        "promql_expr_test": [query | {"exp_samples": expected}],
    }


def test_each_alert_fires_on_its_own_failure_and_none_on_a_healthy_release(helm, tmp_path):
    if not shutil.which("promtool"):
        pytest.skip("no promtool on PATH")
    rules = render_chart(helm, {"monitoring": {"alertRules": True}})["PrometheusRule"]["alerts"]["spec"]
    assert {
        rule["alert"] for group in rules["groups"] for rule in group["rules"]
    } == FAILING_SERIES_BY_ALERT.keys()
    cases = [
        build_test_case({}, []),
        *(
            build_test_case(failing_series, [name])
            for name, failing_series in FAILING_SERIES_BY_ALERT.items()
        ),
    ]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
    suite = {"rule_files": ["rules.yaml"], "evaluation_interval": "30s", "tests": cases}
    (tmp_path / "cases.yaml").write_text(yaml.safe_dump(suite))
    for arguments in ["check", "rules", "rules.yaml"], ["test", "rules", "cases.yaml"]:
        result = subprocess.run(["promtool", *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
