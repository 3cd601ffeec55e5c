"""The bytes of a file, whether it is plain, compressed, or in an archive or a folder."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import pyarrow as pa

from devsim.core.errors import InputError, suggest
from devsim.core.text import decoded

MOST_BYTES = 4 * 10**9
"""The most that one recording may unpack to."""

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": partial(pa.CompressedInputStream, compression="zstd"),
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)
_WORKBOOK_PARTS = {"xl/workbook.xml", "content.xml"}


class File(NamedTuple):
    name: str
    """What messages call it."""

    data: bytes

    def utf8(self) -> bytes:
        """Return the text of the file, whatever it was saved in, as UTF-8."""
        text = decoded(self.data)
        if text is None:
            raise InputError(f"{self.name} is not text. Save it as CSV in UTF-8, or as Parquet.")
        return self.data if text.encoding == "ascii" else str(text).encode()


class Bundle:
    """The files at a path, unpacked one at a time and up to `MOST_BYTES` in all."""

    def __init__(self, path: Path) -> None:
        self._name = path.name
        self._unpacked = 0
        with _reporting_damage(self._name):
            self._members = self._list(path)
        self.names = sorted(name for name in self._members if not _is_hidden(name))

    def read(self, member: str) -> File:
        name = f"{self._name}/{member}" if member else self._name
        with _reporting_damage(name):
            return File(name, self._members[member]())

    def only(self, member: str | None) -> File:
        """Return the member asked for, or else the one that holds the data."""
        if self.names == [""] and member is None:
            return self.read("")
        if self.names in ([], [""]):
            raise InputError(f"{self._name} holds no other files. Give the data file itself.")
        if member is not None:
            found = [name for name in self.names if f"/{name}".endswith(f"/{member}")]
            if not found:
                raise InputError(f"{self._name} has no '{member}'. {suggest(member, self.names)}")
        else:
            edges = [name for name in self.names if PurePosixPath(name).name == "edges.csv"]
            found = edges or [name for name in self.names if not _is_prose(name)] or self.names
        if len(found) > 1:
            raise InputError(
                f"{self._name} holds {len(found)} files. Choose one with `member` "
                f"({', '.join(found[:8])}), or set `format: cabspotting` if it has a file a cab."
            )
        return self.read(found[0])

    def _list(self, path: Path) -> dict[str, Callable[[], bytes]]:
        if path.is_dir():
            files = (file for file in path.rglob("*") if file.is_file())
            return {f.relative_to(path).as_posix(): partial(self._load, f) for f in files}
        data = self._load(path)
        if data.startswith(b"PK\x03\x04"):
            zipped = zipfile.ZipFile(io.BytesIO(data))
            if _WORKBOOK_PARTS & set(zipped.namelist()):
                raise InputError(f"{self._name} is a workbook. Save its sheet as CSV.")
            self._unpacked = 0
            return {
                item.filename: partial(self._extract, zipped.open, item, item.file_size)
                for item in zipped.infolist()
                if not item.is_dir()
            }
        if data[257:262] == b"ustar":
            tar = tarfile.TarFile(fileobj=io.BytesIO(data))
            self._unpacked = 0
            return {
                item.name: partial(self._extract, tar.extractfile, item, item.size)
                for item in tar
                if item.isfile()
            }
        return {"": lambda: data}

    def _load(self, path: Path) -> bytes:
        return self._extract(partial(Path.open, mode="rb"), path, path.stat().st_size)

    def _extract(self, open_: Callable[[Any], Any], item: object, size: int) -> bytes:
        self._check(size)
        with open_(item) as stream:
            data: bytes = stream.read(size)
        for magic, decompressor in _DECOMPRESSORS.items():
            if data.startswith(magic):
                stream, plain = decompressor(io.BytesIO(data)), io.BytesIO()
                while chunk := stream.read(1 << 24):
                    self._check(plain.tell() + len(chunk))
                    plain.write(chunk)
                data = plain.getvalue()
                break
        self._unpacked += len(data)
        return data

    def _check(self, size: int) -> None:
        if self._unpacked + size > MOST_BYTES:
            raise InputError(
                f"{self._name} holds more than the limit of {MOST_BYTES / 1e9:g} GB unpacked. "
                "Split it by time, or save it as Parquet."
            )


@contextmanager
def _reporting_damage(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (*_DAMAGE, RuntimeError, ValueError) as error:  # zipfile: a password, a wild offset.
        raise InputError(f"{name} cannot be read: {error}. Get a whole copy of it.") from None


def _is_hidden(name: str) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in PurePosixPath(name).parts)


def _is_prose(name: str) -> bool:
    return PurePosixPath(name).name.lower().startswith(("readme", "licen", "meta.", "citation"))
