"""Runs the command on seeded inputs, and reduces its output files to snapshots.

`make golden` runs this module to record the expected snapshots after an intended change of results.
"""

import csv
import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

EXPECTED_DIRECTORY = Path(__file__).parent / "expected"
CLIP_OPTIONS = {
    "pan": "--seed 11 --width 960 --height 540 --duration 6 --camera pan --weaving 1",
    "rough-hover": "--seed 12 --width 960 --height 540 --fps 15 --duration 8 --camera hover --sea-state 0.9 "
    "--glint 0.8 --swimmers 4 --boats 1",
    "low-frame-rate": "--seed 13 --width 1920 --height 1080 --fps 4 --duration 6 --swimmers 6",
}
_SAMPLED_FRAME_COUNT = 12
_BOX_COLUMNS = ("x", "y", "width", "height")


def run_masthead(*arguments):
    command = [sys.executable, "-m", "masthead", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


def snapshot_run(name, directory):
    run_masthead("simulate", "--out", directory / "input", *CLIP_OPTIONS[name].split())
    run_masthead("run", directory / "input/flight.mp4", "--out", directory, "--no-video", "--device", "cpu")
    output_directory = directory / "flight"
    frame_count = json.loads((output_directory / "summary.json").read_text())["frames"]
    rows = _read_csv(output_directory / "tracks.csv")
    sampled_rows = [row for row in rows if int(row["frame"]) % (frame_count // _SAMPLED_FRAME_COUNT) == 0]
    events = [json.loads(line) for line in (output_directory / "events.jsonl").read_text().splitlines()]
    tracks = [
        {
            "label": track["label"],
            "ending": track["ending"],
            "alerts": [
                e["reason"] for e in events if e["event"] == "alert" and str(e["track"]) == track["track"]
            ],
            "position": [float(track["latitude"]), float(track["longitude"])],
            "boxes": {
                row["frame"]: [float(row[column]) for column in _BOX_COLUMNS]
                for row in sampled_rows
                if row["track"] == track["track"]
            },
        }
        for track in _read_csv(output_directory / "objects.csv")
    ]
    digest = _compute_digest([{**row, "track_id": ""} for row in rows])
    return {"digest": digest, "frame_count": frame_count, "tracks": tracks}


def snapshot_scan(directory):
    run_masthead("simulate", "--out", directory / "input", "--stills", 4, "--seed", 14)
    images = sorted((directory / "input").rglob("*.jpg"))
    run_masthead("scan", *images, "--out", directory / "scan", "--device", "cpu")
    images = json.loads((directory / "scan/scan.json").read_text())["images"]
    return {
        "digest": _compute_digest(images),
        "images": [{**image, "anomalies": image["anomalies"][:10]} for image in images],
    }


def read_expected(name):
    return json.loads((EXPECTED_DIRECTORY / f"{name}.json").read_text())


def _read_csv(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def _compute_digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def record_snapshots():
    for name in *CLIP_OPTIONS, "scan":
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory)
            snapshot = snapshot_scan(path) if name == "scan" else snapshot_run(name, path)
        text = json.dumps(snapshot).replace('{"label"', '\n{"label"').replace('{"box"', '\n{"box"')
        (EXPECTED_DIRECTORY / f"{name}.json").write_text(text.replace(" \n", "\n") + "\n")


if __name__ == "__main__":
    record_snapshots()
