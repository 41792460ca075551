"""Nested state as one safetensors file. Nothing is pickled.

The arrays are the file's tensors, named by their paths in the state. All else is JSON in the file's metadata.
docs/files.md gives the format.
"""

import json
import math
import re
import zlib
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from autograd._tensor import Tensor
from autograd.core import array_of, wrap
from autograd.sparse.creation import rebuild
from autograd.sparse.tensor import SparseTensor
from autograd.value import Value

FORMAT_VERSION = 2
DEEPEST = 64

_METADATA_KEY = "numbagrad"
_DESCRIPTION = re.compile(r'{"version": \d+, "state": .*, "crc32": \d+}')
_RESERVED_NAME = "__metadata__"
_DTYPES = {
    "BOOL": "bool",
    "C64": "complex64",
    **{f"{kind[0].upper()}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
}
# NumPy lacks these.
_SHORT_FLOATS = {"BF16": "bfloat16", "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"}


def encode(state: Any) -> bytes:
    """The file's content. A `TypeError` names what in the state the format cannot hold."""
    arrays: dict[str, np.ndarray] = {}
    description = {"version": FORMAT_VERSION, "state": _encode(state, (), arrays)}
    description["crc32"] = _checksum(description, arrays)
    try:
        return safetensors.numpy.save(arrays, {_METADATA_KEY: json.dumps(description)})
    except safetensors.SafetensorError as error:  # its header is limited to 100 MB
        raise ValueError(f"cannot save this state ({error}): keep long lists of numbers in arrays") from None


def decode(content: bytes, name: str) -> Any:
    """The state that `encode` was given, or the tensors of any other safetensors file as a dict."""
    arrays, metadata = _read(content, name)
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


def _checksum(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> int:
    """A CRC-32 of all that the file says. It does not depend on the order in which a writer lays that out."""
    checksum = zlib.crc32(json.dumps(description).encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(json.dumps([name, array.dtype.name, array.shape]).encode(), checksum)
        checksum = zlib.crc32(array.reshape(-1).data, checksum)
    return checksum


def _encode(item: Any, path: tuple[Any, ...], arrays: dict[str, np.ndarray]) -> Any:
    """`item` as JSON. Its arrays go into `arrays`."""
    if len(path) > DEEPEST:
        raise ValueError(f"cannot save a state that contains itself, or is nested more than {DEEPEST} deep")
    if isinstance(item, SparseTensor):
        return {"sparse": _encode(item._parts(), path, arrays)}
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
    raise TypeError(f"cannot save the {type(item).__name__}{_place(path)}: {advice}, or a .pt file")


def _store(array: Any, path: tuple[Any, ...], arrays: dict[str, np.ndarray]) -> Any:
    if array.dtype.name == "complex128":  # which the format lacks
        return {"parts": _store(np.stack([array.real, array.imag], -1), path, arrays)}
    if array.dtype.name not in _DTYPES.values():
        raise TypeError(f"cannot save the array of dtype {array.dtype}{_place(path)}")
    name = ".".join(map(str, path)) if path else "data"
    while name in arrays or name == _RESERVED_NAME:
        name += "_"
    arrays[name] = np.asarray(array, array.dtype.newbyteorder("="), order="C")  # safetensors ignores strides
    return name


def _take(arrays: dict[str, np.ndarray], name: Any) -> np.ndarray:
    """The inverse of `_store`."""
    if isinstance(name, dict):
        return arrays.pop(name["parts"]).view(np.complex128).squeeze(-1)
    return arrays.pop(name)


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
            return _tensor(_take(arrays, name))
        case {"sparse": parts}:
            return rebuild(*_decode(parts, arrays))
        case {"leaf": name}:
            return _tensor(_take(arrays, name)).requires_grad_()
        case {"value": fields}:
            return Value(*_decode(fields, arrays))
        case {"array": name}:
            return _take(arrays, name)
        case {"scalar": name}:
            return _take(arrays, name)[()]
        case {"bytes": name}:
            return _take(arrays, name).tobytes()
        case {"float": text}:
            return float(text)
        case dict():
            raise ValueError(f"unknown kind of entry {list(node)}")
    return node


def _tensor(array: np.ndarray) -> Tensor:
    return wrap(array.astype(np.float32) if array.dtype == np.float16 else array)


def _read(content: bytes, name: str) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The arrays and the metadata of a safetensors file: 8 bytes of length, a JSON header, the data."""
    try:
        entries = dict(safetensors.deserialize(content))
    except safetensors.SafetensorError as error:
        raise ValueError(f"{name} is truncated or damaged ({error})") from None
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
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
