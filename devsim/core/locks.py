"""Locks between processes, none of which outlives a process that is killed."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

LEASE_SECONDS = 20.0
"""How long a marker may go without renewal before its holder counts as dead."""

_LEASE = ".lease"
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[None]:
    """Hold the lock at `path`. Without `wait`, raise `Timeout` if a live process has it."""
    lock: BaseFileLock = FileLock(path, fallback_to_soft=False)
    try:
        lock.acquire(timeout=-1 if wait else 0)
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        # Some cluster file systems lack flock, and a plain marker file would stay for ever.
        lock = SoftFileLease(f"{path}{_LEASE}", lease_duration=LEASE_SECONDS)
        lock.acquire(timeout=-1 if wait else 1.25 * LEASE_SECONDS)
    try:
        yield
    finally:
        lock.release()


def is_held(path: Path) -> bool:
    """Whether a live process has the lock. Without flock, finding out takes a lease's length."""
    try:
        with locked(path, wait=False):
            return False
    except Timeout:
        return True


def lock_names(folder: Path, pattern: str) -> set[str]:
    """Return the names of the locks in a folder, held or not."""
    return {file.name.partition(_LEASE)[0] for file in folder.glob(pattern)}
