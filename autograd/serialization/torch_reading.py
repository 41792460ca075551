"""Reading what `torch.save` wrote, without PyTorch. See `torch_names.py`."""

from __future__ import annotations

import contextlib
import functools
import importlib
import io
import pickle
import struct
import sys
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, Any

from autograd._tensor import Tensor
from autograd.serialization import trust
from autograd.serialization.safe_pickle import PLAIN_GLOBALS, SafeUnpickler, UnsafeArray, modern_name
from autograd.serialization.torch_names import MAGIC_NUMBER, PLAIN_PICKLE, STREAM_VERSION
from autograd.serialization.torch_tensors import (
    TORCH_GLOBALS,
    UNSUPPORTED,
    Storage,
    StorageClass,
    TypedStorage,
    Unsupported,
)
from autograd.serialization.trust import NeedsTrust

# PyTorch never compresses, but a zip tool may have. Past both of these, an archive is taken for a bomb.
MOST_INFLATION, ALWAYS_INFLATED = 100, 1 << 26
_CHUNK = 1 << 20

_DAMAGE = (
    *(ArithmeticError, AttributeError, EOFError, LookupError, OSError, RuntimeError, TypeError, ValueError),
    *(pickle.UnpicklingError, struct.error, zipfile.BadZipFile, zlib.error),
)
# The packages that hold, under the same names, the classes of PyTorch's modules which start like this.
_COUNTERPARTS = {
    "torch.nn.modules.": "nn",
    "torch.nn.parallel.data_parallel.": "nn",
    "torch.nn.functional.": "nn.functional",
    "torch._C._nn.": "nn.functional",
}


def read(file: IO[bytes], name: str, zipped: bool, trusted: bool, encoding: str) -> Any:
    """The state in a file that can seek. If it is `trusted`, its pickle may name anything."""
    reader = _Reader(trusted, encoding)
    try:
        return reader.archive(file) if zipped else reader.stream(file)
    except (NeedsTrust, UnsafeArray) as error:
        wanted = "" if isinstance(error, UnsafeArray) else ", or allow it with serialization.safe_globals"
        raise NeedsTrust(
            f"{name} needs {error}, and loading that could run code. If you trust the file, pass "
            f"weights_only=False{wanted}"
        ) from None
    except (Unsupported, NotImplementedError) as error:
        raise ValueError(f"cannot load {name}: it holds {error}") from None
    except _DAMAGE as error:
        raise ValueError(
            f"{name} is truncated or damaged ({type(error).__name__}: {error!s:.200})"
        ) from error


class _Reader:
    def __init__(self, trusted: bool, encoding: str) -> None:
        self.trusted, self.encoding, self.allowed = trusted, encoding, trust.allowed()
        self.storages: dict[str, Storage] = {}
        self.make_storage: Callable[[str, int], Storage]

    def archive(self, file: IO[bytes]) -> Any:
        """The format of PyTorch 1.6 and later."""
        length = file.seek(0, io.SEEK_END)
        with zipfile.ZipFile(file) as archive:
            records = _records(archive, length)
            if "data.pkl" not in records:
                raise Unsupported("a zip archive that is not from torch.save")
            if "constants.pkl" in records:
                raise Unsupported("a TorchScript program")
            order = archive.read(records["byteorder"]).decode() if "byteorder" in records else "little"

            def stored(key: str, size: int) -> Storage:
                record = records[f"data/{key}"]
                if record.file_size != size:
                    raise ValueError(f"a storage claims {size} bytes, and has {record.file_size}")
                with archive.open(record) as member:
                    _fill(storage := Storage(size), member, order)
                return storage

            def state(name: str) -> Any:
                return self._unpickled(io.BytesIO(archive.read(records[name])), records[name].file_size)

            self.make_storage = stored
            try:
                return state("data.pkl")
            except NeedsTrust:
                if PLAIN_PICKLE not in records:
                    raise
            return state(PLAIN_PICKLE)

    def stream(self, file: IO[bytes]) -> Any:
        """The older format. It has no checksums."""
        file = io.BytesIO(content := file.read())  # whose reads, unlike a file's, allocate only what there is
        unclaimed = len(content)

        def promised(key: str, size: int) -> Storage:
            nonlocal unclaimed
            if (unclaimed := unclaimed - size) < 0:
                raise ValueError(f"a storage claims {size} bytes, which the file does not have")
            return Storage(size)

        self.make_storage = promised
        if MAGIC_NUMBER.to_bytes(10, "little") not in content[:32]:
            raise Unsupported("a pickle that is not from torch.save")
        _, version, _, state, keys = [self._unpickled(file, len(content)) for _ in range(5)]
        if type(version) is not int or version != STREAM_VERSION or type(keys) is not list:
            raise ValueError("its header is wrong")
        if not all(type(key) is str for key in keys) or sorted(keys) != sorted(self.storages):
            raise ValueError("its storages are not those that its tensors name")
        for storage in map(self.storages.__getitem__, keys):
            (count,) = struct.unpack("<q", file.read(8))
            if storage.size not in [count << shift for shift in range(5)]:  # of elements of 1 to 16 bytes
                raise ValueError("a storage does not have the size that its tensors claim")
            _fill(storage, file, "little")
        return state

    def _unpickled(self, file: IO[bytes], length: int) -> Any:
        if not self.trusted:
            return SafeUnpickler(file, length, self._find, self._outside, self.encoding).load()
        hooks = {"find_class": staticmethod(self._find), "persistent_load": staticmethod(self._outside)}
        return type("Unpickler", (pickle.Unpickler,), hooks)(file, encoding=self.encoding).load()

    def _find(self, module: str, name: str) -> Any:
        module, name = modern_name(module, name)
        path = f"{module}.{name}"
        if path in TORCH_GLOBALS:
            return TORCH_GLOBALS[path]
        if path in PLAIN_GLOBALS and not self.trusted:
            return PLAIN_GLOBALS[path]
        if path in self.allowed:
            return self.allowed[path]
        for sign, kind in UNSUPPORTED.items():
            if module.startswith("torch.") and name.startswith(sign):
                raise Unsupported(kind)
        package = next((ours for theirs, ours in _COUNTERPARTS.items() if path.startswith(theirs)), None)
        if package is not None and name.isidentifier():
            found = getattr(
                importlib.import_module(package), name.removeprefix("NonDynamicallyQuantizable"), None
            )
            if found is not None and (self.trusted or any(found is safe for safe in self.allowed.values())):
                return found
        if not self.trusted:
            raise NeedsTrust(f"{path:.200}")
        if (
            module.partition(".")[0] != "torch" or _torch_is_us()
        ):  # PyTorch's objects could not use our tensors
            with contextlib.suppress(ImportError, AttributeError):
                return functools.reduce(getattr, name.split("."), importlib.import_module(module))
        raise Unsupported(f"{path}, which is not defined here")

    def _outside(self, description: Any) -> Any:
        match description:
            case "module", type() as cls, _, _:  # the older format keeps each class's source beside it
                return cls
            case "storage", StorageClass(dtype), str(key), str(), int(count), *part if count >= 0:
                size = count * dtype.itemsize
                if key not in self.storages:
                    self.storages[key] = self.make_storage(key, size)
                match part:
                    case [] | [None] if self.storages[key].size == size:
                        return TypedStorage(self.storages[key], dtype)
                    case [(str(), int(start), int())] if start >= 0:
                        return TypedStorage(self.storages[key], dtype, start)
        raise ValueError("a storage is described wrongly")


def _torch_is_us() -> bool:
    return getattr(sys.modules.get("torch"), "Tensor", None) is Tensor


def _records(archive: zipfile.ZipFile, length: int) -> dict[str, zipfile.ZipInfo]:
    """By their names within the one folder that the archive holds. What they claim is checked first."""
    records = archive.infolist()
    packed, unpacked = sum(x.compress_size for x in records), sum(x.file_size for x in records)
    if packed > length or unpacked > max(MOST_INFLATION * length, ALWAYS_INFLATED):
        raise ValueError(f"it claims {max(packed, unpacked)} bytes, and has {length}")
    for record in records:
        is_stored = record.compress_type == zipfile.ZIP_STORED
        if (
            record.file_size != record.compress_size
            if is_stored
            else record.compress_type != zipfile.ZIP_DEFLATED
        ):
            raise ValueError("a record is packed in an unknown way")
    if not any(record.CRC for record in records):  # PyTorch can be told to compute none
        for record in records:
            del record.CRC
    return {record.filename.partition("/")[2]: record for record in records}


def _fill(storage: Storage, source: IO[bytes], order: str) -> None:
    if order not in ("little", "big") or storage.content is None:
        raise ValueError("its byte order is unknown")
    for start in range(0, storage.size, _CHUNK):
        part = storage.content[start : start + _CHUNK].data
        if source.readinto(part) != len(part):  # type: ignore[attr-defined]
            raise EOFError("a storage ends early")
    storage.filled(is_swapped=order != sys.byteorder)
