"""The ingest settings that a StreamRecord overrides."""

from pydantic import ValidationError

from masthead_ingest.settings import IngestSettings
from masthead_shared.errors import MastheadError
from masthead_shared.v1.streams_pb2 import Camera, StreamRecord

CAMERA_SETTINGS = tuple(field.name for field in Camera.DESCRIPTOR.fields)


def to_camera_message(settings: IngestSettings) -> Camera:
    return Camera(**{name: getattr(settings, name) for name in CAMERA_SETTINGS})


def apply_stream_settings(record: StreamRecord, defaults: IngestSettings) -> IngestSettings:
    overrides = {field.name: value for field, value in record.camera.ListFields()}
    if record.HasField("fps"):
        overrides["fps"] = record.fps
    return defaults.model_copy(update=overrides)


def check_camera(camera: Camera) -> None:
    try:
        IngestSettings.model_validate({field.name: value for field, value in camera.ListFields()})
    except ValidationError as error:
        first_error = error.errors()[0]
        raise MastheadError(f"camera.{first_error['loc'][0]}: {first_error['msg']}.") from error
