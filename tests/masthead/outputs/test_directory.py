import json

import pytest

from masthead.outputs.directory import MANIFEST_FILE
from masthead.outputs.run_writer import RunWriter
from masthead_shared.errors import MastheadError
from tests.support.outputs import UpdateFactory, make_frame_reader, write_run


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture
def result_directory(tmp_path):
    write_run(tmp_path / "bay", [UpdateFactory().make_update(2)], frames=make_frame_reader(range(3)))
    return tmp_path / "bay"


def test_results_are_not_replaced_without_overwrite(result_directory):
    before = read_files(result_directory)
    with pytest.raises(MastheadError, match="--overwrite"):
        write_run(result_directory, [])
    assert read_files(result_directory) == before


def test_overwriting_removes_stale_results_and_keeps_the_users_files(result_directory):
    (result_directory / "notes.txt").write_text("mine")
    write_run(result_directory, [], overwrite=True)
    assert not (result_directory / "annotated.mp4").exists()
    assert (result_directory / "notes.txt").read_text() == "mine"


def test_a_users_file_with_the_name_of_a_result_is_never_replaced(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(MastheadError, match=r"report\.html was not written by Masthead"):
        write_run(tmp_path, [], overwrite=True)
    assert (tmp_path / "report.html").read_text() == "mine"


def test_a_result_that_is_now_an_input_is_never_replaced(result_directory, tmp_path):
    (tmp_path / "link.mp4").symlink_to(result_directory / "annotated.mp4")
    before = read_files(result_directory)
    with pytest.raises(MastheadError, match="is an input"):
        write_run(result_directory, [], overwrite=True, protect=[tmp_path / "link.mp4"])
    assert read_files(result_directory) == before


def test_directory_accepts_one_writer_at_a_time(tmp_path):
    first = RunWriter(tmp_path, source="first")
    with pytest.raises(MastheadError, match="another run"):
        write_run(tmp_path, [], overwrite=True)
    first.close()
    assert write_run(tmp_path, [], overwrite=True).source == "bay.mp4"


def test_manifest_entries_outside_the_directory_are_not_deleted(result_directory, tmp_path):
    outside = tmp_path / "outside.txt"
    outside.write_text("mine")
    (result_directory / "link").symlink_to(tmp_path)
    with (result_directory / MANIFEST_FILE).open("a") as manifest:
        for name in "../outside.txt", str(outside), "link/outside.txt":
            manifest.write(json.dumps(name) + "\n")
    write_run(result_directory, [], overwrite=True)
    assert outside.read_text() == "mine"


def test_directory_that_cannot_be_created_raises_a_one_line_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(MastheadError, match=r"^cannot write to .*file/bay: Not a directory"):
        write_run(tmp_path / "file/bay", [])
