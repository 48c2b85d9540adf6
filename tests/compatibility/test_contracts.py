"""The protobuf contracts stay compatible with the released ones."""

import gzip
import subprocess

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool

from masthead_loadtest.local_cluster.programs import fetch_buf
from masthead_shared.v1.checkpoint_pb2 import Checkpoint, Progress
from tests.support.samples import REPOSITORY_DIRECTORY, SAMPLES_V1

RELEASED_IMAGE = SAMPLES_V1 / "protos.binpb.gz"


def test_buf_reports_no_breaking_change():
    command = [fetch_buf(REPOSITORY_DIRECTORY / ".cache"), "breaking", "--against", RELEASED_IMAGE]
    process = subprocess.run(command, cwd=REPOSITORY_DIRECTORY / "protos", capture_output=True, text=True)
    assert (process.returncode, process.stdout + process.stderr) == (0, "")


def assert_same_wire_format(current, released):
    for field in released.fields:
        current_field = current.fields_by_number[field.number]
        assert (current_field.type, current_field.is_repeated) == (field.type, field.is_repeated), (
            field.full_name
        )
        if field.message_type:
            assert_same_wire_format(current_field.message_type, field.message_type)


@pytest.mark.parametrize("message_type", [Checkpoint, Progress])
def test_internal_messages_keep_field_numbers_and_types(message_type):
    """buf.yaml exempts these, because buf treats a renamed message as a changed type."""
    pool = DescriptorPool()
    for file in FileDescriptorSet.FromString(gzip.decompress(RELEASED_IMAGE.read_bytes())).file:
        pool.Add(file)
    descriptor = message_type.DESCRIPTOR
    assert_same_wire_format(descriptor, pool.FindMessageTypeByName(descriptor.full_name))
