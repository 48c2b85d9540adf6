"""The locations that a remote caller may make ingest read or write. No test opens a connection."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from masthead_ingest.allowlist import resolve_allowed_location
from masthead_ingest.uploads.validation import check_path, validate_chunks
from masthead_shared.errors import MastheadError
from masthead_shared.rpc.settings import SourceSettings
from masthead_shared.rpc.status import convert_to_status
from masthead_shared.v1.upload_pb2 import UploadChunk, UploadContents

LOCAL_RTSP = SourceSettings(allowed_url_schemes=("rtsp",), allowed_hosts=("127.0.0.1:8554", "127.5.0.0/16"))


def get_rejection_code(location, settings):
    with pytest.raises(MastheadError) as raised:
        resolve_allowed_location(str(location), settings)
    assert "5ecret" not in str(raised.value)
    return convert_to_status(raised.value, "")[0].name


@pytest.fixture
def directories(tmp_path):
    for name in "videos/a.mp4", "videos-private/b.mp4", "videos-private/frames/1.jpg", "videos/frames/1.jpg":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    return (
        tmp_path / "videos",
        tmp_path / "videos-private",
        SourceSettings(allowed_folders=(tmp_path / "videos",)),
    )


def test_nothing_is_allowed_by_default(directories):
    assert get_rejection_code(directories[0] / "a.mp4", SourceSettings()) == "PERMISSION_DENIED"
    assert (
        get_rejection_code("rtsp://pilot:5ecret@127.0.0.1:8554/live", SourceSettings()) == "PERMISSION_DENIED"
    )


def test_path_is_checked_and_stored_with_symlinks_resolved(directories):
    videos, private, settings = directories
    (videos / "latest.mp4").symlink_to("a.mp4")
    (videos / "out.mp4").symlink_to(private / "b.mp4")
    (videos / "loop").symlink_to("loop")
    assert resolve_allowed_location(f"{videos}/frames/../latest.mp4", settings) == str(
        videos.resolve() / "a.mp4"
    )
    for outside in private / "b.mp4", private / "none.mp4", videos / "out.mp4", videos / "../videos-private":
        assert get_rejection_code(outside, settings) == "PERMISSION_DENIED"
    assert (
        get_rejection_code(videos / "none.mp4", settings)
        == get_rejection_code(videos / "loop", settings)
        == "NOT_FOUND"
    )
    assert (
        get_rejection_code("videos/a.mp4", settings)
        == get_rejection_code(f"{videos}/a\0", settings)
        == "INVALID_ARGUMENT"
    )


def test_source_cannot_reference_files_outside_the_allowlist(directories):
    videos, private, settings = directories
    assert resolve_allowed_location(str(videos / "frames"), settings)
    (videos / "frames/2.jpg").symlink_to(private / "frames/1.jpg")
    (videos / "sequence").mkdir()
    (videos / "sequence/seqinfo.ini").write_text(f"[Sequence]\nimDir={private}/frames\n")
    (private / "b.csv").write_text("time_s,latitude,longitude\n")
    (videos / "a.csv").symlink_to(private / "b.csv")
    for name in "frames", "sequence", "a.mp4":
        assert get_rejection_code(videos / name, settings) == "PERMISSION_DENIED"


@pytest.mark.parametrize("url", ["rtsp://pilot:5ecret@127.0.0.1:8554/live?key=1", "rtsp://127.5.3.1/live"])
def test_url_at_an_allowed_host_is_unchanged(url):
    assert resolve_allowed_location(url, LOCAL_RTSP) == url


@pytest.mark.parametrize(
    "url",
    [
        "rtmp://pilot:5ecret@127.0.0.1:8554/live",
        "rtsp://127.0.0.1:8555/5ecret",
        "rtsp://127.0.0.1/live",
        "rtsp://127.6.0.1/live?key=5ecret",
        "rtsp://127.0.0.1:8554@127.0.0.2/live",
        "rtsp://pilot:5ecret/@127.0.0.1:8554/live",
        "file:///5ecret.mp4",
    ],
)
def test_any_other_url_is_refused_without_its_secrets(url):
    assert get_rejection_code(url, LOCAL_RTSP) in ("PERMISSION_DENIED", "INVALID_ARGUMENT")


@given(
    st.lists(st.sampled_from(["a", "b.mp4", "..", ".", "", "/", "\\", "\0", " "]), max_size=6).map("".join)
)
def test_accepted_upload_path_stays_in_its_directory(tmp_path_factory, path):
    directory = tmp_path_factory.getbasetemp().resolve()
    try:
        check_path(path)
    except MastheadError:
        return
    assert directory in (directory / path).resolve().parents


@pytest.mark.parametrize(
    ("files", "expected_message"),
    [
        ([("v.mp4", b"abc")], "is not size_bytes"),
        ([("v.mp4", b"abcde")], "is not size_bytes"),
        ([("other.mp4", b"abcd")], "lacks the source"),
        ([("v.mp4", b"a"), ("w", b"b"), ("v.mp4", b"cd")], "occurs twice"),
        ([("v.mp4", b"ab"), ("v.mp4/x", b"cd")], "occurs twice"),
        ([("v.mp4", b"abcd"), ("a", b""), ("b", b"")], "over 2 files"),
        ([("../v.mp4", b"abcd")], "not a plain relative path"),
    ],
)
def test_upload_must_match_its_declared_contents(files, expected_message):
    chunks = [UploadChunk(path=path, data=data) for path, data in files]
    with pytest.raises(MastheadError, match=expected_message):
        list(
            validate_chunks(
                UploadContents(source="v.mp4", size_bytes=4), chunks, SourceSettings(max_upload_files=2)
            )
        )
