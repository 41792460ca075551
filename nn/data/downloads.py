"""Fetching a data set's files: once, checksummed, and never half-written."""

import os
import sys
import tarfile
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path


def data_folder() -> Path:
    """Where data sets that are asked for by name are kept: `NUMBAGRAD_DATA_DIR`, else the user's cache."""
    import pooch

    return Path(os.environ.get("NUMBAGRAD_DATA_DIR") or pooch.os_cache("numbagrad") / "data").expanduser()


def download_file(mirrors: Sequence[str], name: str, checksum: str, folder: Path) -> Path:
    """Get `name` from the first mirror that has it with the right checksum, such as "md5:..."."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    failures = []
    for mirror in mirrors:
        try:
            return Path(
                pooch.retrieve(mirror + name, checksum, name, folder, progressbar=sys.stderr.isatty())
            )
        except ValueError:
            failures.append(f"{mirror} sent a file with the wrong checksum")
        except OSError as error:  # which includes every error of `requests`
            status = getattr(getattr(error, "response", None), "status_code", None)
            failures.append(
                f"{mirror}: {f'HTTP {status}' if status else error.strerror or type(error).__name__}"
            )
    raise OSError(f"cannot download {name} ({'; '.join(failures)}); you can put it in {folder} by hand")


def unpack(archive: Path, names: Sequence[str], folder: Path) -> None:
    """Copy the members `folder.name/name` of a tar archive into `folder`. No other member is written."""
    folder.mkdir(parents=True, exist_ok=True)
    wanted = {f"{folder.name}/{name}": name for name in names}
    try:
        with tarfile.open(archive) as tar, tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
            for member in tar:
                if member.name in wanted and (source := tar.extractfile(member)):
                    partial = Path(scratch, "partial")
                    partial.write_bytes(source.read())
                    partial.replace(folder / wanted[member.name])
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise ValueError(f"{archive} is truncated or damaged") from error
