"""Uploads in Kafka, with no service running."""

from contextlib import ExitStack, closing

import pytest

from masthead_ingest.uploads.cache import UploadCache
from masthead_ingest.uploads.store import UploadStore
from masthead_loadtest.polling import wait_until
from masthead_shared.errors import MastheadError
from masthead_shared.rpc.settings import SourceSettings
from masthead_shared.v1.streams_pb2 import StreamRecord
from masthead_shared.v1.upload_pb2 import UploadChunk, UploadContents


@pytest.fixture
def create_upload_store(deploy, tmp_path):
    """A factory of a registry, an upload store and an upload cache, with all uploads in one partition."""
    with ExitStack() as exit_stack:

        def create_components(**fields):
            deployment = deploy(topics={"partitions": 1})
            settings = SourceSettings(upload_folder=tmp_path, **fields)
            uploads = exit_stack.enter_context(
                closing(UploadStore(deployment.cluster, deployment.registry, settings))
            )
            return (
                deployment.registry,
                uploads,
                exit_stack.enter_context(closing(UploadCache(uploads, settings))),
            )

        yield create_components


def store_upload(uploads, data, path="v.mp4"):
    contents = UploadContents(source=path.partition("/")[0], size_bytes=len(data))
    return uploads.store_upload(contents, [UploadChunk(path=path, data=data)])


def test_deleting_adjacent_uploads_frees_quota_and_keeps_the_used_one(create_upload_store):
    registry, uploads, cache = create_upload_store(max_all_uploads_megabytes=4)
    data = bytes(range(256)) * 5000
    before, kept, after = (store_upload(uploads, data) for _ in range(3))
    with pytest.raises(MastheadError, match="max_all_uploads_megabytes"):
        store_upload(uploads, data)
    registry.add_stream(StreamRecord(stream="north", upload_id=kept))
    for upload_id in before, kept, after:
        uploads.release_upload(upload_id)
    uploads.delete_obsolete()
    assert [upload.id for upload in uploads.list_uploads()] == [kept]
    store_upload(uploads, data)
    with cache.open_upload(kept, lambda: None) as recording:
        assert recording.source.read_bytes() == data
    assert not recording.source.exists()


def test_unused_upload_expires(create_upload_store):
    _, uploads, _ = create_upload_store(keep_unused_upload_s=5)
    store_upload(uploads, b"forgotten")
    assert uploads.list_uploads()
    wait_until(lambda: uploads.delete_obsolete() or not uploads.list_uploads())


def test_uploaded_sequence_cannot_reference_files_on_the_replica(create_upload_store, tmp_path):
    _, uploads, cache = create_upload_store()
    (tmp_path / "1.jpg").touch()
    upload_id = store_upload(uploads, f"[Sequence]\nimDir={tmp_path}\n".encode(), "seq/seqinfo.ini")
    with pytest.raises(MastheadError, match="outside the upload"), cache.open_upload(upload_id, lambda: None):
        pass
