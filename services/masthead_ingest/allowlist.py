"""Checks a remote caller's source location against the allowlists in [sources]."""

import os
from contextlib import suppress
from ipaddress import ip_address, ip_network
from pathlib import Path

from grpc import StatusCode

from masthead_ingest.sources.factory import list_source_files
from masthead_ingest.sources.network.stream_url import StreamUrl
from masthead_shared.errors import MastheadError
from masthead_shared.rpc.settings import SourceSettings
from masthead_shared.rpc.status import CallError
from masthead_shared.security.urls import is_url


def resolve_allowed_location(location: str, settings: SourceSettings) -> str:
    """Return the location to store: a URL, or a path with symlinks resolved."""
    if is_url(location):
        address = StreamUrl(location)
        _check_address(address, settings)
        return address.url
    if "\0" in location or not Path(location).is_absolute():
        raise MastheadError("location must be a URL or an absolute path.")
    path = _resolve_path(Path(location))
    if not any(is_within(path, directory) for directory in settings.allowed_folders):
        raise _create_denial(
            "not in an allowed directory. Upload it, or add its directory to sources.allowed_folders"
        )
    if not os.path.exists(path):  # noqa: PTH110 (this form never raises)
        raise CallError(StatusCode.NOT_FOUND, f"{path}: no such file or directory on ingest. Check the path.")
    if not are_files_within(path, *settings.allowed_folders):
        raise _create_denial("references files outside sources.allowed_folders. Copy them into one")
    return str(path)


def are_files_within(source: Path, *directories: Path) -> bool:
    """A frame or sidecar file can be a symlink, and seqinfo.ini can reference any directory."""
    return all(
        any(is_within(file, directory) for directory in directories) for file in list_source_files(source)
    )


def is_within(path: Path, directory: Path) -> bool:
    return _resolve_path(path).is_relative_to(_resolve_path(directory))


def _resolve_path(path: Path) -> Path:
    return Path(os.path.realpath(path))  # unlike `Path.resolve`, this never raises on a symlink loop


def _check_address(address: StreamUrl, settings: SourceSettings) -> None:
    if address.scheme not in map(str.lower, settings.allowed_url_schemes):
        raise _create_denial(f"{address.scheme}:// is not allowed. Add it to sources.allowed_url_schemes")
    if not any(_matches_host(address.host, address.port, entry.lower()) for entry in settings.allowed_hosts):
        raise _create_denial(f"{address} is not at an allowed host. Add it to sources.allowed_hosts")


def _matches_host(host: str, port: int, entry: str) -> bool:
    """Host names are not resolved, so a CIDR range matches only a literal IP address."""
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    return entry in (host, f"{host}:{port}", f"[{host}]:{port}")


def _create_denial(reason: str) -> CallError:
    return CallError(StatusCode.PERMISSION_DENIED, f"location: {reason}.")
