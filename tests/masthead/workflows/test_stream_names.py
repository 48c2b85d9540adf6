from hypothesis import given
from hypothesis import strategies as st

from masthead.workflows.stream_names import derive_stream_names


def test_duplicate_is_numbered_without_taking_another_sources_name():
    assert derive_stream_names(["a/DJI.MP4", "b/dji.mp4", "dji-2.mov"]) == ["DJI", "dji-3", "dji-2"]


@given(st.lists(st.text("aA-2./\n\udcff", max_size=6) | st.just("é" * 300)))
def test_names_are_unique_and_stay_inside_the_output_directory(locations):
    names = derive_stream_names(locations)
    assert len({name.casefold() for name in names}) == len(locations)
    for name in names:
        assert name.strip(".")
        assert "/" not in name
        assert len(name.encode()) < 255
