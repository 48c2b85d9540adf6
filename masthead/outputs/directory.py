"""A result directory. It has one writer at a time, which replaces only files that Masthead wrote."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BufferedWriter
from pathlib import Path

from filelock import FileLock, Timeout

from masthead_shared.errors import MastheadError

FORMAT_VERSION = 1
"""The format version of every file in a result directory."""

MANIFEST_FILE = ".masthead-files"
"""JSON lines: an object with the format version, then the name of each file that Masthead wrote."""
LOCK_FILE = ".masthead-lock"
TEMPORARY_FILE = ".masthead-draft"


def has_results(directory: Path) -> bool:
    return any(map(os.path.lexists, read_manifest(directory)))


def check_overwrite_allowed(directory: Path, overwrite: bool) -> None:
    """Raise MastheadError if `directory` contains results and `overwrite` is false. Modifies nothing."""
    if not overwrite and has_results(directory):
        raise MastheadError(
            f"{directory} already holds results: choose another --out, or replace them with --overwrite"
        )


def encode_text(text: str) -> bytes:
    """Encode as UTF-8. Surrogates from undecodable file names are escaped instead of raising."""
    return text.encode(errors="backslashreplace")


class ResultDirectory:
    def __init__(self, path: Path, names: Iterable[str], *, overwrite: bool, protect: Iterable[Path]) -> None:
        """Lock `path` and remove previous results. If `names` cannot be written, no file is modified."""
        self.path = path
        self._manifest_names: set[str] = set()
        with self.translate_errors():
            path.mkdir(parents=True, exist_ok=True)
            self._lock = FileLock(path / LOCK_FILE, blocking=False, thread_local=False)
            try:
                self._lock.acquire()
            except Timeout:
                raise MastheadError(
                    f"{path} is being written by another run: wait for it, or choose another --out"
                ) from None
            try:
                check_overwrite_allowed(path, overwrite)
                self._remove_previous_results(names, protect)
            except BaseException:
                self.release_lock()
                raise

    def reserve_file(self, name: str) -> Path:
        """Add `name` to the manifest before it is written, so that a crash leaves no untracked file."""
        path = self.path / name
        if name not in self._manifest_names:
            with (self.path / MANIFEST_FILE).open("a") as manifest:
                manifest.write(json.dumps(name) + "\n")
            self._manifest_names.add(name)
            path.parent.mkdir(exist_ok=True)
        return path

    def create_file(self, name: str) -> BufferedWriter:
        return self.reserve_file(name).open("xb")

    def replace_file(self, name: str, chunks: Iterable[str]) -> None:
        """Replace the file `name` atomically."""
        temporary_path = self.reserve_file(TEMPORARY_FILE)
        with temporary_path.open("wb") as file:
            file.writelines(map(encode_text, chunks))
        temporary_path.replace(self.reserve_file(name))

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Translate I/O errors, such as a full disk or a denied permission, into MastheadError."""
        try:
            yield
        except OSError as error:
            raise MastheadError(
                f"cannot write to {self.path}: {error.strerror or error}. "
                "Choose another --out, or free disk space"
            ) from error
        except sqlite3.OperationalError as error:
            raise MastheadError(
                f"cannot use the temporary directory: {error}. Free disk space, or set TMPDIR"
            ) from error

    def release_lock(self) -> None:
        self._lock.release()

    def _remove_previous_results(self, names: Iterable[str], protect: Iterable[Path]) -> None:
        owned_paths = read_manifest(self.path)
        for name in names:
            path = self.path / name
            if os.path.lexists(path) and path not in owned_paths:
                raise MastheadError(f"{path} was not written by Masthead: move it, or choose another --out")
        if owned_paths:
            sources = {source.resolve() for source in protect}
            for path in owned_paths:
                if path.resolve() in sources:
                    raise MastheadError(f"{path} is an input and would be replaced: choose another --out")
        for path in owned_paths:
            path.unlink(missing_ok=True)
        for subdirectory in {path.parent for path in owned_paths} - {self.path}:
            if subdirectory.is_dir() and not subdirectory.is_symlink() and not any(subdirectory.iterdir()):
                subdirectory.rmdir()
        manifest = self.path / MANIFEST_FILE
        manifest.unlink(missing_ok=True)
        manifest.write_text(json.dumps({"format_version": FORMAT_VERSION}) + "\n")


def read_manifest(directory: Path) -> set[Path]:
    """Return the paths that Masthead wrote in `directory`."""
    manifest = directory / MANIFEST_FILE
    if not manifest.is_file():
        return set()
    try:
        lines = manifest.read_text().splitlines()
        paths = {directory / json.loads(line) for line in lines[1:]}
    except (OSError, ValueError, TypeError) as error:
        raise MastheadError(
            f"{manifest} cannot be read: delete {directory}, or choose another --out"
        ) from error
    # Result directories are shared between users, so paths outside `directory` are ignored.
    root = directory.resolve()
    return {path for path in paths if path.name != ".." and path.parent.resolve().is_relative_to(root)}
