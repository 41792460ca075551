"""Replacing a file whole or not at all."""

import contextlib
import os
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

_PAUSES = 0.01, 0.03, 0.1, 0.3, 1.0  # seconds


def _move(draft: Path, target: Path) -> None:
    """Windows cannot replace a file that is open. A virus scanner or a reader soon closes it again."""
    for pause in *_PAUSES, None:
        try:
            return os.replace(draft, target)
        except PermissionError as error:
            if sys.platform != "win32":
                raise
            if pause is None:
                reason = "cannot replace a file that is open or read-only: close it, or choose another name"
                raise PermissionError(error.errno, reason, str(draft)) from error
            time.sleep(pause)


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` in one step once the block has ended well."""
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe must stay what it is
        yield Path(path)
        return
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    draft = target.with_name(f".draft-{secrets.token_hex(6)}{target.suffix}")
    try:
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        _move(draft, target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            error.filename = os.fspath(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.chmod(0o600)  # Windows deletes no read-only file
        draft.unlink(missing_ok=True)
