"""The folder or object store in which trials keep checkpoints, predictions and weights."""

from __future__ import annotations

import errno
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from safetensors import SafetensorError

from shiftsweep.infra.errors import InputError, Outage, Unreachable, first_line
from shiftsweep.infra.files import atomic_write, flush_to_disk, make_private_folder

if TYPE_CHECKING:  # Training must work with only torch and transformers installed.
    from pyarrow import fs

_TOKEN = "launch-token"
_STAGING = "staging"


class Superseded(Outage):
    """A later launch owns the storage, so this writer must stop."""


@dataclass(frozen=True)
class Storage:
    """A root path or URI. Only the handle from the latest `claim` can commit to it."""

    root: str
    token: str = ""
    part: str = ""  # The folder under the root that names are relative to.

    @property
    def is_local(self) -> bool:
        return "://" not in self.root

    def within(self, part: str) -> Storage:
        return replace(self, part=part)

    def claim(self) -> Storage:
        """Take over from earlier launches, whose workers may outlive their driver by a minute."""
        claimed = Storage(self.root, uuid.uuid4().hex)
        if self.is_local and not Path(self.root).parent.exists():  # An existing folder keeps its permissions.
            make_private_folder(Path(self.root).parent)
        claimed.write_unclaimed(_TOKEN, claimed.token.encode())
        if self.is_local:
            # This also stops a commit that has already passed its token check.
            shutil.rmtree(Path(self.root, _STAGING), ignore_errors=True)
            Path(self.root, _STAGING, claimed.token).mkdir(parents=True)
        return claimed

    def write_unclaimed(self, name: str, content: bytes) -> None:
        """Write a file that belongs to no launch. One that is running goes on undisturbed."""
        if self.is_local:
            with atomic_write(Path(self.root, self.part, name)) as scratch:
                scratch.write_bytes(content)
            return
        with self._resolve(name) as (filesystem, path):
            _make_parent(filesystem, path)
            with filesystem.open_output_stream(path) as stream:
                stream.write(content)

    @contextmanager
    def commit(self, name: str) -> Iterator[Path]:
        """Yield a local path to write a file or folder to. Each file then appears at `name` atomically."""
        self._check_token()
        staging = Path(self.root, _STAGING, self.token) if self.is_local else None
        with self._as_outage(), tempfile.TemporaryDirectory(dir=staging) as scratch:
            staged = Path(scratch, "content")
            yield staged
            files = [path for path in Path(scratch).rglob("*") if path.is_file()]
            for file in files:
                flush_to_disk(file)
            self._check_token()
            for file in files:
                self._move(file, (name / file.relative_to(staged)).as_posix())

    @contextmanager
    def fetch(self, name: str = "") -> Iterator[Path]:
        """Yield a local path with the content of the file or folder `name`."""
        if self.is_local:
            yield Path(self.root, self.part, name)
            return
        from pyarrow import fs

        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(scratch, "content")
            for file in [name] if self.has(name) else self.files(name):
                target = copy / Path(file).relative_to(name)
                target.parent.mkdir(parents=True, exist_ok=True)
                with self._resolve(file) as (filesystem, path):
                    fs.copy_files(path, str(target), source_filesystem=filesystem)
            yield copy

    def put(self, name: str, file: Path) -> None:
        with self.commit(name) as copy:
            shutil.copyfile(file, copy)

    def read(self, name: str) -> bytes:
        with self._resolve(name) as (filesystem, path), filesystem.open_input_stream(path, None) as stream:
            return bytes(stream.read())

    def has(self, name: str) -> bool:
        """Return whether `name` is a file."""
        with self._resolve(name) as (filesystem, path):
            return bool(filesystem.get_file_info(path).is_file)

    def names(self, folder: str) -> list[str]:
        return sorted(name for name, _ in self._entries(folder, recursive=False))

    def files(self, folder: str) -> list[str]:
        """Return the full names of the files in `folder`, at any depth."""
        entries = self._entries(folder, recursive=True)
        return sorted(Path(folder, name).as_posix() for name, is_file in entries if is_file)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError), self._resolve(name) as (filesystem, path):
            entry = filesystem.get_file_info(path)
            if entry.is_file:
                filesystem.delete_file(path)
            elif entry.type.name == "Directory":
                filesystem.delete_dir(path)

    def location(self, name: str) -> str:
        path, mark, query = (self.root, "", "") if self.is_local else self.root.partition("?")
        return self._join(path, name) + mark + query

    def _check_token(self) -> None:
        if self.within("").read(_TOKEN).decode() != self.token:
            raise Superseded("A later launch of this sweep has taken over.")

    def _entries(self, folder: str, recursive: bool) -> list[tuple[str, bool]]:
        from pyarrow import fs

        with self._resolve(folder) as (filesystem, path):
            selector = fs.FileSelector(path, allow_not_found=True, recursive=recursive)
            entries = filesystem.get_file_info(selector)
        return [(Path(entry.path).relative_to(path).as_posix(), entry.is_file) for entry in entries]

    def _move(self, file: Path, name: str) -> None:
        from pyarrow import fs

        with self._resolve(name) as (filesystem, path):
            _make_parent(filesystem, path)
            if self.is_local:
                file.replace(path)
            else:
                fs.copy_files(str(file), path, destination_filesystem=filesystem)

    @contextmanager
    def _resolve(self, name: str) -> Iterator[tuple[fs.FileSystem, str]]:
        from pyarrow import fs

        with self._as_outage():
            if self.is_local:
                yield fs.LocalFileSystem(), str(Path(self.root, self.part, name).absolute())
            else:
                filesystem, root = _remote_filesystem(self.root)
                yield filesystem, self._join(root, name)

    @contextmanager
    def _as_outage(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise
        except (OSError, SafetensorError) as error:
            if isinstance(error, SafetensorError) and "I/O error" not in str(error):
                raise
            # Waiting does not fix a full disk, even if it only holds a remote storage's scratch files.
            is_full = isinstance(error, SafetensorError) or error.errno in (errno.ENOSPC, errno.EDQUOT)
            kind = Outage if self.is_local or is_full else Unreachable
            raise kind(f"Files could not go to or from {self.root} ({first_line(error)}).") from error

    def _join(self, root: str, name: str) -> str:
        return "/".join(part for part in (root.rstrip("/"), self.part, name.rstrip("/")) if part)


def _make_parent(filesystem: fs.FileSystem, path: str) -> None:
    if filesystem.type_name != "s3":  # S3 has no folders.
        filesystem.create_dir(path.rpartition("/")[0])


@cache  # Each new file system looks up its region and credentials.
def _remote_filesystem(root: str) -> tuple[fs.FileSystem, str]:
    from pyarrow import fs

    try:
        return fs.FileSystem.from_uri(arrow_uri(root))  # type: ignore[no-any-return]
    except ValueError as error:
        raise InputError(
            f"{root} is no storage ({first_line(error)}). Give a folder or an s3:// URI."
        ) from None


def arrow_uri(root: str) -> str:
    """Escape the path, and drop an access key without its secret, which would hide the environment's."""
    location, mark, query = re.sub(r"://[^:/?@]*@", "://", root).partition("?")
    return quote(location, safe="/%:@+") + mark + query
