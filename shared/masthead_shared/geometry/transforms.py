"""Image points as complex numbers, x + iy, so that a similarity transform is one multiply-add."""

from typing import NamedTuple

from masthead_shared.v1 import geometry_pb2
from masthead_shared.v1.geometry_pb2 import Point


class Similarity(NamedTuple):
    """Maps z to z * linear + translation. The modulus of `linear` is the scale and its phase the rotation."""

    linear: complex = 1
    translation: complex = 0

    def __call__(self, point: complex) -> complex:
        return point * self.linear + self.translation

    def compose(self, following: Similarity) -> Similarity:
        """Return the transform that applies `self` and then `following`."""
        return Similarity(self.linear * following.linear, following(self.translation))

    def invert(self) -> Similarity:
        return Similarity(1 / self.linear, -self.translation / self.linear)

    @classmethod
    def from_message(cls, message: geometry_pb2.Similarity) -> Similarity:
        return cls(complex(message.a, message.b), complex(message.shift_x, message.shift_y))

    def to_message(self) -> geometry_pb2.Similarity:
        return geometry_pb2.Similarity(
            a=self.linear.real,
            b=self.linear.imag,
            shift_x=self.translation.real,
            shift_y=self.translation.imag,
        )


def from_point(point: Point) -> complex:
    return complex(point.x, point.y)


def to_point(point: complex) -> Point:
    return Point(x=point.real, y=point.imag)
