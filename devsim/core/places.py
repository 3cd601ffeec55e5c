"""Where devsim's own files live, and how files are fingerprinted and written."""

import hashlib
import os
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import platformdirs

from devsim.core.errors import InputError


def bundled(folder: str) -> Path:
    """Return `scenarios` or `traces`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / folder if (package / folder).is_dir() else package.parent / folder


def cache(topic: str) -> Path:
    """Return a folder for files that can be made again. `DEVSIM_CACHE` moves it."""
    folder = Path(os.environ.get("DEVSIM_CACHE") or platformdirs.user_cache_dir("devsim")) / topic
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"The cache {folder} cannot be made: {error.strerror}. "
            "Set DEVSIM_CACHE to a folder that you can write to."
        ) from None
    return folder


def checksum(path: Path) -> str:
    """Return the SHA-256 of a file, or of the names and contents of the files in a folder."""
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        listing = "".join(f"{f.relative_to(path).as_posix()} {checksum(f)}\n" for f in files)
        return hashlib.sha256(listing.encode()).hexdigest()
    status = path.stat()
    # A file system's clock is coarse, so a fresh file could change again under the same stamp.
    is_fresh = time.time() - status.st_mtime < 3
    stamp = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    return (_digest.__wrapped__ if is_fresh else _digest)(path.absolute(), stamp)


@lru_cache(maxsize=4096)
def _digest(path: Path, stamp: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def refuse_changed(found: Mapping[str, str], known: Mapping[str, str]) -> None:
    """Raise unless each file found has one of the known checksums, wherever it lies now."""
    for name, digest in found.items():
        if digest not in known.values():
            raise InputError(
                f"{name} is not the file that this run started with: its contents differ. "
                "Put that file there, or start again."
            )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which then becomes `path` whole or not at all."""
    partial = path.with_name(f".partial-{uuid.uuid4().hex}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
