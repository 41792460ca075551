"""`save` and `load`, in safetensors' format and in PyTorch's. docs/files.md describes both."""

import io
import os
from collections.abc import Callable
from pathlib import PurePath
from typing import IO, Any

from autograd.serialization import safetensors_files
from autograd.serialization.drafts import replacing
from autograd.serialization.trust import add_safe_globals, clear_safe_globals, get_safe_globals, safe_globals

__all__ = ["add_safe_globals", "clear_safe_globals", "get_safe_globals", "load", "safe_globals", "save"]

File = str | os.PathLike[str] | IO[bytes]

_ZIP, _PICKLE = b"PK\x03\x04", b"\x80"


def save(obj: Any, f: File, *, pickle_protocol: int = 2, _use_new_zipfile_serialization: bool = True) -> None:
    """Write `obj` to a path, which is replaced whole or not at all, or to a file opened for binary writing.

    A name with `.pt` or `.pth` gets PyTorch's format, and one that ends in `.safetensors` gets that. Others
    get safetensors too, unless `obj` holds more than tensors, arrays, numbers, text and plain containers.
    """
    is_path = isinstance(f, (str, os.PathLike))
    suffixes = PurePath(os.fsdecode(f) if is_path else _name_of(f)).suffixes  # type: ignore[arg-type]
    write = _writer(
        obj, [suffix.lower() for suffix in suffixes], pickle_protocol, _use_new_zipfile_serialization
    )
    if isinstance(f, (str, os.PathLike)):
        with replacing(f) as draft, draft.open("wb") as file:
            write(file)
    else:
        write(f)


def _writer(obj: Any, suffixes: list[str], protocol: int, zipped: bool) -> Callable[[IO[bytes]], object]:
    """What writes the file. Whatever cannot be saved has raised its error before a byte is written."""
    insists = suffixes[-1:] == [".safetensors"]
    if insists or not (
        suffixes[-1:] in ([".pt"], [".pth"]) or suffixes[-2:] in ([".pt", ".tar"], [".pth", ".tar"])
    ):
        try:
            content = safetensors_files.encode(obj)
        except TypeError:
            if insists:
                raise
        else:
            return lambda file: file.write(content)
    from autograd.serialization.torch_writing import Checkpoint

    checkpoint = Checkpoint(obj, protocol, zipped)
    return checkpoint.write_archive if zipped else checkpoint.write_stream


def load(
    f: File,
    map_location: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    encoding: str = "utf-8",
) -> Any:
    """Read what `save` or `torch.save` wrote, or any safetensors file, from a path or an open file.

    No code from the file runs. So an object of a class that is not among the `safe_globals`, such as a whole
    module, needs `weights_only=False`: say that only of a file that you trust. A damaged file is a
    `ValueError`. Half precision becomes float32. `map_location` can only be the CPU, `mmap` changes nothing,
    and `encoding` is that of the strings which Python 2 pickled.
    """
    if not (map_location is None or callable(map_location)):
        for device in map_location.values() if isinstance(map_location, dict) else [map_location]:
            if str(device).partition(":")[0] != "cpu":
                raise ValueError(f'cannot load onto "{device}": the only device is "cpu"')
    if isinstance(f, (str, os.PathLike)):
        with open(f, "rb") as opened:
            return load(opened, weights_only=weights_only, encoding=encoding)

    name = _name_of(f)
    if isinstance(f, io.TextIOBase):
        raise TypeError(f'{name} is open as text: open it with mode "rb"')
    file = f if hasattr(f, "seekable") and f.seekable() else io.BytesIO(f.read())
    position, start = file.tell(), file.read(9)
    file.seek(position)
    if start[8:] == b"{":
        return safetensors_files.decode(file.read(), name)
    if not start.startswith((_ZIP, _PICKLE)):
        raise ValueError(
            f"{name} is not a safetensors file, nor one from torch.save" if start else f"{name} is empty"
        )
    from autograd.serialization.torch_reading import read

    return read(file, name, start.startswith(_ZIP), weights_only is not None and not weights_only, encoding)


def _name_of(file: IO[bytes]) -> str:
    name = getattr(file, "name", None)
    return os.fsdecode(name) if isinstance(name, (str, bytes, os.PathLike)) else "this file"
