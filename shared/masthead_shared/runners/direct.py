"""Runs stages on the images of a gRPC call, without Kafka or Redis."""

from collections.abc import Callable
from functools import cached_property
from threading import Lock
from typing import Protocol

from grpc import ServicerContext

from masthead_shared.errors import MastheadError
from masthead_shared.frames.store import FrameStore, MemoryFrameStore
from masthead_shared.rpc.admission import ComputeLimiter, raise_if_canceled
from masthead_shared.rpc.settings import GrpcSettings
from masthead_shared.rpc.validation import check_encodings, check_tiles
from masthead_shared.service_names import STAGES
from masthead_shared.stage import Stage, apply_segments, compact_states
from masthead_shared.v1.image_pb2 import Image
from masthead_shared.v1.segment_pb2 import Segment
from masthead_shared.v1.state_pb2 import StageState


class ImageDecoder(Protocol):
    """Implemented by ingest and injected by the process, because services do not import each other."""

    def decode_image(self, image: Image, store: FrameStore) -> Segment: ...

    def create_video_decoder(self, store: FrameStore) -> Callable[[Image, float], Segment]:
        """Return a function that converts a frame and its time to a segment with supplied detections."""


class DirectRunner:
    def __init__(
        self,
        load_stage: Callable[[str], Stage],
        create_decoder: Callable[[], ImageDecoder],
        settings: GrpcSettings,
    ) -> None:
        """The stages and the request decoder are created on first use."""
        self.settings, self.compute_limiter = settings, ComputeLimiter(settings)
        self._load_stage, self._create_decoder = load_stage, create_decoder
        self._stages, self._load_lock = dict[str, Stage](), Lock()

    @cached_property
    def decoder(self) -> ImageDecoder:
        return self._create_decoder()

    def run_stages(
        self, image: Image, supplied: Segment, first_stage: str, last_stage: str, context: ServicerContext
    ) -> Segment:
        """Run `first_stage` through `last_stage` on `image`. `supplied` has the earlier stages' outputs."""
        with self.compute_limiter.acquire_slot(context):
            store = MemoryFrameStore()
            segment = self.decoder.decode_image(image, store)
            if supplied.HasField("tiles"):
                check_tiles(supplied.tiles, segment.header, self.settings.max_points)
            if supplied.HasField("encodings"):
                if not supplied.HasField("tiles"):
                    raise MastheadError("encodings is set without tiles. Send both.")
                check_encodings(supplied.encodings, len(supplied.tiles.x))
            segment.MergeFrom(supplied)
            for name in STAGES[STAGES.index(first_stage) : STAGES.index(last_stage) + 1]:
                raise_if_canceled(context)
                segment = self.apply_stage(name, segment, {}, store)
            return segment

    def apply_stage(
        self, name: str, segment: Segment, states: dict[str, StageState], store: FrameStore
    ) -> Segment:
        (result,) = apply_segments(self._get_stage(name), [segment], states, store)
        compact_states(states)
        assert isinstance(result, Segment)
        return result

    def _get_stage(self, name: str) -> Stage:
        with self._load_lock:
            if name not in self._stages:
                self._stages[name] = self._load_stage(name)
            return self._stages[name]
