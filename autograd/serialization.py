"""`save` and `load`: nested state as one safetensors file. Nothing is pickled, so loading runs no code.

The arrays are the file's tensors, named by their paths in the state. All else is JSON in the file's metadata.
docs/files.md gives the format.
"""

import contextlib
import io
import json
import math
import os
import re
import secrets
import shutil
import zlib
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors
import safetensors.numpy

from autograd._tensor import Tensor
from autograd.core import array_of, wrap
from autograd.value import Value

FORMAT_VERSION = 2
DEEPEST = 64

File = str | os.PathLike[str] | IO[bytes]

_METADATA_KEY = "numbagrad"
_DESCRIPTION = re.compile(r'{"version": \d+, "state": .*, "crc32": \d+}')
_RESERVED_NAME = "__metadata__"
_DTYPES = {
    "BOOL": "bool",
    **{f"{kind[0].upper()}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
}
# NumPy lacks these.
_SHORT_FLOATS = {"BF16": "bfloat16", "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"}


def save(obj: Any, f: File) -> None:
    """Write `obj` to a path, which is replaced whole or not at all, or to a file opened for binary writing.

    `obj` is made of dicts, lists and tuples of tensors, `Value`s, NumPy arrays and scalars, numbers, strings,
    bytes and None. A flat dict of tensors gives a plain safetensors file with the same keys.
    """
    arrays: dict[str, np.ndarray] = {}
    description = {"version": FORMAT_VERSION, "state": _encode(obj, (), arrays)}
    description["crc32"] = _checksum(description, arrays)
    try:
        content = safetensors.numpy.save(arrays, {_METADATA_KEY: json.dumps(description)})
    except safetensors.SafetensorError as error:  # its header is limited to 100 MB
        raise ValueError(f"cannot save this state ({error}): keep long lists of numbers in arrays") from None
    if isinstance(f, (str, os.PathLike)):
        with replacing(f) as draft:
            draft.write_bytes(content)
    else:
        f.write(content)


def load(
    f: File, map_location: Any = None, *, weights_only: bool | None = None, mmap: bool | None = None
) -> Any:
    """Read what `save` wrote, or another safetensors file as a dict of tensors, from a path or open file.

    A damaged file is a `ValueError`. Tensors in half precision become float32. `map_location` can only be the
    CPU. `weights_only` and `mmap` change nothing.
    """
    if not (map_location is None or callable(map_location)):
        for device in map_location.values() if isinstance(map_location, dict) else [map_location]:
            if str(device).partition(":")[0] != "cpu":
                raise ValueError(f'cannot load onto "{device}": the only device is "cpu"')
    if isinstance(f, (str, os.PathLike)):
        with open(f, "rb") as file:
            return load(file)

    name = getattr(f, "name", "this file")
    arrays, metadata = _read(f, name)
    if _METADATA_KEY not in metadata:
        if any(_DESCRIPTION.fullmatch(text) for text in metadata.values()):
            raise ValueError(f"{name} is damaged: its description has lost its name")
        return {key: _tensor(array) for key, array in arrays.items()}
    try:
        description = json.loads(metadata[_METADATA_KEY])
        if (version := description["version"]) <= FORMAT_VERSION:
            checksum = description.pop("crc32", None)
            if (version > 1 or checksum is not None) and checksum != _checksum(description, arrays):
                raise ValueError("the checksum differs")
            state = _decode(description["state"], arrays)
            if arrays:
                raise KeyError(f"{next(iter(arrays))} is not described")
            return state
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{name} is damaged: its description does not match its tensors ({error})") from None
    raise ValueError(
        f"{name} has format version {version}, but this numbagrad reads up to {FORMAT_VERSION}: upgrade"
    )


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
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def _checksum(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> int:
    """A CRC-32 of all that the file says. It does not depend on the order in which a writer lays that out."""
    checksum = zlib.crc32(json.dumps(description).encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(json.dumps([name, array.dtype.name, array.shape]).encode(), checksum)
        checksum = zlib.crc32(array, checksum)
    return checksum


def _encode(item: Any, path: tuple[Any, ...], arrays: dict[str, np.ndarray]) -> Any:
    """`item` as JSON. Its arrays go into `arrays`."""
    if len(path) > DEEPEST:
        raise ValueError(f"cannot save a state that contains itself, or is nested more than {DEEPEST} deep")
    if isinstance(item, Tensor):
        return {"leaf" if item.requires_grad else "tensor": _store(array_of(item), path, arrays)}
    if isinstance(item, Value):
        return {"value": _encode([item.data, item.name, item.requires_grad], path, arrays)}
    if isinstance(item, (np.ndarray, np.number, np.bool_)) and not np.ma.isMaskedArray(item):
        return {"array" if isinstance(item, np.ndarray) else "scalar": _store(item, path, arrays)}
    if isinstance(item, bytes):
        return {"bytes": _store(np.frombuffer(item, np.uint8), path, arrays)}
    if isinstance(item, float) and not math.isfinite(item):
        return {"float": str(item)}
    if item is None or isinstance(item, (int, float, str)):
        return item
    if isinstance(item, (list, tuple)):
        members = [_encode(member, (*path, i), arrays) for i, member in enumerate(item)]
        return members if isinstance(item, list) else {"tuple": members}
    if isinstance(item, Mapping):
        pairs = [
            [_encode(k, (*path, "key"), arrays), _encode(v, (*path, k), arrays)] for k, v in item.items()
        ]
        if (versions := getattr(item, "_metadata", None)) and isinstance(
            versions, dict
        ):  # of a state dict's modules
            return {"dict": pairs, "metadata": _encode(versions, (*path, "_metadata"), arrays)}
        return {"dict": pairs}
    advice = (
        "save its state_dict()" if hasattr(item, "state_dict") else "use dicts, lists, numbers and tensors"
    )
    raise TypeError(f"cannot save the {type(item).__name__}{_place(path)}: {advice} instead")


def _store(array: Any, path: tuple[Any, ...], arrays: dict[str, np.ndarray]) -> str:
    if array.dtype.name not in _DTYPES.values():
        raise TypeError(f"cannot save the array of dtype {array.dtype}{_place(path)}")
    name = ".".join(map(str, path)) if path else "data"
    while name in arrays or name == _RESERVED_NAME:
        name += "_"
    arrays[name] = np.asarray(array, array.dtype.newbyteorder("="), order="C")  # safetensors ignores strides
    return name


def _place(path: tuple[Any, ...]) -> str:
    return " at " + "".join(f"[{key!r}]" for key in path) if path else ""


def _decode(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The inverse of `_encode`. It takes the arrays that it uses out of `arrays`."""
    match node:
        case list():
            return [_decode(member, arrays) for member in node]
        case {"tuple": members}:
            return tuple(_decode(members, arrays))
        case {"dict": pairs, "metadata": versions}:
            state = OrderedDict(_decode(pairs, arrays))
            vars(state)["_metadata"] = _decode(versions, arrays)
            return state
        case {"dict": pairs}:
            return dict(_decode(pairs, arrays))
        case {"tensor": name}:
            return _tensor(arrays.pop(name))
        case {"leaf": name}:
            return _tensor(arrays.pop(name)).requires_grad_()
        case {"value": fields}:
            return Value(*_decode(fields, arrays))
        case {"array": name}:
            return arrays.pop(name)
        case {"scalar": name}:
            return arrays.pop(name)[()]
        case {"bytes": name}:
            return arrays.pop(name).tobytes()
        case {"float": text}:
            return float(text)
        case dict():
            raise ValueError(f"unknown kind of entry {list(node)}")
    return node


def _tensor(array: np.ndarray) -> Tensor:
    return wrap(array.astype(np.float32) if array.dtype == np.float16 else array)


def _read(file: IO[bytes], name: str) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The arrays and the metadata of a safetensors file: 8 bytes of length, a JSON header, the data."""
    if isinstance(file, io.TextIOBase):
        raise TypeError(f'{name} is open as text: open it with mode "rb"')
    start = file.read(9)
    if start[8:] != b"{":
        if start.startswith((b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
            raise ValueError(
                f"{name} is a pickle or a zip archive, as torch.save writes, and not a safetensors file. "
                "Convert it where PyTorch is installed: safetensors.torch.save_file(torch.load(old), new)"
            )
        raise ValueError(f"{name} is not a safetensors file" if start else f"{name} is empty")
    content = start + file.read()
    try:
        entries = dict(safetensors.deserialize(content))
    except safetensors.SafetensorError as error:
        raise ValueError(f"{name} is truncated or damaged ({error})") from None
    header = json.loads(content[8 : 8 + int.from_bytes(start[:8], "little")])
    arrays = {key: _array(entries[key], f"{key} in {name}") for key in header if key in entries}
    return arrays, header.get(_RESERVED_NAME) or {}


def _array(entry: dict[str, Any], name: str) -> np.ndarray:
    if entry["dtype"] in _SHORT_FLOATS:
        import ml_dtypes

        short = getattr(ml_dtypes, _SHORT_FLOATS[entry["dtype"]])
        values = np.frombuffer(entry["data"], short).astype(np.float32)
    elif entry["dtype"] in _DTYPES:
        values = np.frombuffer(entry["data"], _DTYPES[entry["dtype"]])
    else:
        raise ValueError(f"{name} has the dtype {entry['dtype']}, which a tensor cannot hold")
    return np.require(values, requirements=["ALIGNED", "WRITEABLE"]).reshape(entry["shape"])
