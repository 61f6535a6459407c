"""Where trials keep checkpoints, predictions and weights: a folder or an object store."""

from __future__ import annotations

import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from shiftsweep.infra.errors import ShiftsweepError
from shiftsweep.infra.files import flush_to_disk, replacing

if TYPE_CHECKING:  # training needs only torch and transformers
    from pyarrow import fs

_TOKEN = "launch-token"
_STAGING = "staging"


class Superseded(ShiftsweepError):
    """A later launch owns the storage, so this writer must stop."""


@dataclass(frozen=True)
class Storage:
    """A root path or URI. Only the handle from the latest `claim` can commit to it."""

    root: str
    token: str = ""
    part: str = ""  # the folder under the root that names are relative to

    @property
    def is_local(self) -> bool:
        return "://" not in self.root

    def within(self, part: str) -> Storage:
        return replace(self, part=part)

    def claim(self) -> Storage:
        """Take over from earlier launches, whose workers may outlive their driver by a minute."""
        claimed = Storage(self.root, uuid.uuid4().hex)
        if self.is_local:
            with replacing(Path(self.root, _TOKEN)) as scratch:
                scratch.write_text(claimed.token)
            # This also stops a commit that has already passed its token check.
            shutil.rmtree(Path(self.root, _STAGING), ignore_errors=True)
            Path(self.root, _STAGING, claimed.token).mkdir(parents=True)
        else:
            system, path = self._locate(_TOKEN)
            with system.open_output_stream(path) as stream:
                stream.write(claimed.token.encode())
        return claimed

    @contextmanager
    def committing(self, name: str) -> Iterator[Path]:
        """Yield a local path to write a file or folder to. Each file appears at `name` whole."""
        self._check_token()
        staging = Path(self.root, _STAGING, self.token) if self.is_local else None
        with tempfile.TemporaryDirectory(dir=staging) as scratch:
            staged = Path(scratch, "content")
            yield staged
            files = [path for path in Path(scratch).rglob("*") if path.is_file()]
            for file in files:
                flush_to_disk(file)
            self._check_token()
            for file in files:
                self._put(file, (name / file.relative_to(staged)).as_posix())

    @contextmanager
    def fetched(self, name: str = "") -> Iterator[Path]:
        """Yield a local path with the content of the file or folder `name`."""
        if self.is_local:
            yield Path(self.root, self.part, name)
            return
        from pyarrow import fs

        system, path = self._locate(name)
        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(scratch, "content")
            entries = [system.get_file_info(path)]
            if not entries[0].is_file:
                entries = system.get_file_info(fs.FileSelector(path, recursive=True, allow_not_found=True))
            for entry in (entry for entry in entries if entry.is_file):
                target = copy / Path(entry.path).relative_to(path)
                target.parent.mkdir(parents=True, exist_ok=True)
                fs.copy_files(entry.path, str(target), source_filesystem=system)
            yield copy

    def read(self, name: str) -> bytes:
        system, path = self._locate(name)
        with system.open_input_stream(path, compression=None) as stream:
            return bytes(stream.read())

    def names(self, folder: str) -> list[str]:
        from pyarrow import fs

        system, path = self._locate(folder)
        entries = system.get_file_info(fs.FileSelector(path, allow_not_found=True))
        return sorted(entry.base_name for entry in entries)

    def remove(self, name: str) -> None:
        system, path = self._locate(name)
        with suppress(FileNotFoundError):
            if system.get_file_info(path).is_file:
                system.delete_file(path)
            else:
                system.delete_dir(path)

    def location(self, name: str) -> str:
        path, mark, query = self.root.partition("?") if not self.is_local else (self.root, "", "")
        return self._joined(path, name) + mark + query

    def _check_token(self) -> None:
        if self.within("").read(_TOKEN).decode() != self.token:
            raise Superseded("A later launch of this sweep has taken over.")

    def _put(self, file: Path, name: str) -> None:
        from pyarrow import fs

        system, path = self._locate(name)
        system.create_dir(path.rpartition("/")[0])
        if self.is_local:
            file.replace(path)
        else:
            fs.copy_files(str(file), path, destination_filesystem=system)

    def _locate(self, name: str) -> tuple[fs.FileSystem, str]:
        from pyarrow import fs

        if self.is_local:
            return fs.LocalFileSystem(), str(Path(self.root, self.part, name))
        system, root = fs.FileSystem.from_uri(self.root)
        return system, self._joined(root, name)

    def _joined(self, root: str, name: str) -> str:
        return "/".join(filter(None, [root.rstrip("/"), self.part, name.rstrip("/")]))
