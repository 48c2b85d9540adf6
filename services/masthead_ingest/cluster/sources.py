"""Opens the source that a stream's record names."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from masthead_ingest.cluster.url_cipher import UrlCipher
from masthead_ingest.frame import Source
from masthead_ingest.settings import IngestSettings
from masthead_ingest.sources.detections import SuppliedDetections, read_detections
from masthead_ingest.sources.factory import open_source
from masthead_ingest.uploads.cache import UploadCache
from masthead_shared.errors import MastheadError
from masthead_shared.v1.streams_pb2 import StreamRecord


@contextmanager
def open_stream_source(
    record: StreamRecord,
    settings: IngestSettings,
    uploads: UploadCache,
    cipher: UrlCipher,
    check_cancelled: Callable[[], None],
) -> Iterator[tuple[Source, SuppliedDetections | None]]:
    """`check_cancelled` is called while an upload or a file is fetched, and may raise to abort that."""
    match record.WhichOneof("source"):
        case "location":
            yield (
                open_source(
                    cipher.decrypt_location(record),
                    settings,
                    follow_redirects=False,
                    check_cancelled=check_cancelled,
                ),
                None,
            )
        case "upload_id":
            with uploads.open_upload(record.upload_id, check_cancelled) as (path, detections, telemetry):
                if detections and record.loop_s:
                    raise MastheadError(
                        "Supplied detections cannot be looped. Add the stream without loop_s."
                    )
                supplied = read_detections(detections, settings) if detections else None
                yield open_source(path, settings, telemetry=telemetry), supplied
        case _:
            raise MastheadError(
                f"{record.stream}: this ingest version does not support its source type. Upgrade ingest."
            )
