"""One writer at a time."""

import contextlib
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def sole_writer(path: Path, lock_file: Path) -> Iterator[None]:
    """Keep other runs from `path`. The system holds the lock, so it ends with the process, even at a kill."""
    import filelock

    try:
        lock = filelock.FileLock(lock_file).acquire(blocking=False)
    except filelock.Timeout:
        raise BlockingIOError(f"{path} is in use by another run: wait for it to end, or stop it") from None
    with lock:
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # Windows refuses, and there filelock deletes it
                lock_file.unlink()
