import pytest
from hypothesis import given
from hypothesis import strategies as st

from masthead_shared.geometry.transforms import Similarity

points = st.complex_numbers(max_magnitude=1000)
transforms = st.builds(Similarity, st.complex_numbers(min_magnitude=0.5, max_magnitude=2), points)


@given(transforms, transforms, points)
def test_transforms_compose_and_invert(first, second, point):
    composed = Similarity.from_message(first.compose(second).to_message())
    assert composed(point) == pytest.approx(second(first(point)), abs=1e-6)
    assert composed.invert()(composed(point)) == pytest.approx(point, abs=1e-6)
