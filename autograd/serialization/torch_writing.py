"""Writing what `torch.load` opens. See `torch_names.py`."""

from __future__ import annotations

import io
import pickle
import struct
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Mapping
from typing import IO, Any, NamedTuple

import numpy as np

from autograd._tensor import Tensor
from autograd.core import array_of
from autograd.devices import device
from autograd.functions.arguments import Size
from autograd.functions.conversion import attributes
from autograd.serialization.torch_names import (
    MAGIC_NUMBER,
    PARAMETER,
    PLAIN_PICKLE,
    STORAGE_CLASSES,
    STREAM_VERSION,
    UNTYPED,
)
from autograd.sparse import SparseTensor
from autograd.value import Value

_ALIGNMENT = 64  # of each record's data, so that `torch.load(mmap=True)` gets aligned tensors
_PLAIN_TYPES = {
    dict,
    OrderedDict,
    Counter,
    list,
    tuple,
    Size,
    bool,
    int,
    float,
    str,
    bytes,
    Value,
    np.ndarray,
}


class _Global:
    """Stands for a name in PyTorch, which need not be installed."""

    def __init__(self, path: str) -> None:
        self.module, _, self.name = path.rpartition(".")

    def __call__(self) -> None:
        """A pickler insists on something that can be called."""


class _Layout(NamedTuple):
    """Stands for PyTorch's object of that name."""

    name: str


class _Storage(NamedTuple):
    key: str
    array: np.ndarray

    def is_typed(self) -> bool:
        return self.array.dtype.name in STORAGE_CLASSES

    def length(self) -> int:
        return self.array.size if self.is_typed() else self.array.nbytes

    def content(self) -> memoryview:
        """In C order, whatever order the array lies in."""
        return (
            np.ascontiguousarray(self.array, self.array.dtype.newbyteorder("<")).reshape(-1).view("u1").data
        )


class Checkpoint:
    """A state, pickled and ready to be written."""

    def __init__(self, state: Any, protocol: int, zipped: bool) -> None:
        self.protocol, self.zipped = protocol, zipped
        self.storages: dict[Any, _Storage] = {}
        self.pickles: dict[str, bytes] = {}
        faithful = _Pickler(self, plain=False)
        self.pickles["data.pkl"] = faithful.pickled(state)
        if zipped and faithful.has_subclasses:  # without trust, a named tuple still loads as a tuple
            self.pickles[PLAIN_PICKLE] = _Pickler(self, plain=True).pickled(state)

    def storage_of(self, array: np.ndarray) -> _Storage:
        """Tensors with the very same elements, such as tied weights, get the same one."""
        place = array.ctypes.data, array.shape, array.strides, array.dtype
        return self.storages.setdefault(place, _Storage(str(len(self.storages)), array))

    def write_archive(self, file: IO[bytes]) -> None:
        """The format of PyTorch 1.6 and later."""
        with zipfile.ZipFile(file, "w") as archive:
            for name, content in (self.pickles | {"byteorder": b"little", "version": b"3\n"}).items():
                _add_record(archive, name, content)
            for storage in self.storages.values():
                _add_record(archive, f"data/{storage.key}", storage.content())

    def write_stream(self, file: IO[bytes]) -> None:
        """The older format."""
        sizes = {"short": 2, "int": 4, "long": 4}
        system = {"protocol_version": STREAM_VERSION, "little_endian": True, "type_sizes": sizes}
        for item in MAGIC_NUMBER, STREAM_VERSION, system:
            pickle.dump(item, file, self.protocol)
        file.write(self.pickles["data.pkl"])
        pickle.dump([storage.key for storage in self.storages.values()], file, self.protocol)
        for storage in self.storages.values():
            file.write(struct.pack("<q", storage.length()))
            file.write(storage.content())


def _add_record(archive: zipfile.ZipFile, name: str, content: bytes | memoryview) -> None:
    record = zipfile.ZipInfo(f"archive/{name}")
    record.file_size = record.compress_size = len(content)
    record.CRC, is_large = 0, len(content) * 1.05 > zipfile.ZIP64_LIMIT
    padding = -(archive.start_dir + len(record.FileHeader(is_large)) + 4) % _ALIGNMENT
    record.extra = struct.pack(f"<2sH{padding}x", b"FB", padding)
    with archive.open(record, "w", force_zip64=is_large) as member:
        member.write(content)


class _Pickler(pickle._Pickler):
    """Python's own pickler, since the one in C writes only names that it can import."""

    def __init__(self, checkpoint: Checkpoint, plain: bool) -> None:
        self.file = io.BytesIO()
        super().__init__(self.file, checkpoint.protocol)
        self.checkpoint, self.plain = checkpoint, plain
        self.has_subclasses = self.in_array = False

    def pickled(self, state: Any) -> bytes:
        try:
            self.dump(state)
        except (pickle.PicklingError, TypeError, RecursionError) as error:
            raise TypeError(f"cannot save this state: {error}") from error
        return self.file.getvalue()

    def persistent_id(self, obj: Any) -> tuple[Any, ...] | None:
        if type(obj) is not _Storage:
            return None
        kind = (
            f"torch.{STORAGE_CLASSES[obj.array.dtype.name]}"
            if obj.is_typed()
            else "torch.storage.UntypedStorage"
        )
        return "storage", _Global(kind), obj.key, "cpu", obj.length(), *[None] * (not self.checkpoint.zipped)

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if isinstance(obj, np.dtype) and not self.in_array and obj.name in (*STORAGE_CLASSES, *UNTYPED):
            obj = _Global(f"torch.{obj.name}")
        if type(obj) is _Global:
            self.write(pickle.GLOBAL + f"{obj.module}\n{obj.name}\n".encode())  # type: ignore[attr-defined]
            return
        outer, self.in_array = self.in_array, self.in_array or isinstance(obj, (np.ndarray, np.generic))
        super().save(obj, save_persistent_id)  # type: ignore[misc]
        self.in_array = outer

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, SparseTensor):
            places = (obj._indices(),) if obj.is_sparse else (obj.crow_indices(), obj.col_indices())
            parts = *places, obj._values(), Size(obj.shape), *[obj.is_coalesced()] * obj.is_sparse
            return _Global("torch._utils._rebuild_sparse_tensor"), (_Layout(f"torch.{obj.layout}"), parts)
        if type(obj) is _Layout:
            return _Global("torch.serialization._get_layout"), tuple(obj)
        if isinstance(obj, Tensor):
            return self._tensor(obj)
        if isinstance(obj, Value):
            return Value, (obj.data, obj.name, obj.requires_grad)
        if type(obj) is Size:
            return _Global("torch.Size"), (tuple(obj),)
        if type(obj) is device:
            return _Global("torch.device"), (str(obj),)
        if type(obj) is bytes and not obj:  # as longer ones are written, which PyTorch's safe reader knows
            return _Global("_codecs.encode"), ("", "latin1")
        if type(obj) in _PLAIN_TYPES or isinstance(obj, np.generic):
            return NotImplemented
        return self._subclass(obj)

    def _subclass(self, obj: Any) -> Any:
        if not isinstance(obj, (Mapping, list, tuple, int, float, str, np.ndarray)) or np.ma.isMaskedArray(
            obj
        ):
            return NotImplemented
        self.has_subclasses = True
        if not self.plain and _can_be_pickled(obj):
            return NotImplemented
        if isinstance(obj, Mapping):
            return dict, (), None, None, iter(obj.items())
        if isinstance(obj, np.ndarray):
            return np.asarray(obj).__reduce__()
        if isinstance(obj, str):
            return str, (str.__str__(obj),)
        base: Any = next(kind for kind in (list, tuple, int, float) if isinstance(obj, kind))
        return base, (base(obj),)

    def _tensor(self, tensor: Tensor) -> Any:
        kind = type(tensor)
        if kind.__reduce__ is not Tensor.__reduce__ or kind.__reduce_ex__ is not Tensor.__reduce_ex__:
            return NotImplemented
        is_parameter = f"{kind.__module__}.{kind.__qualname__}" == PARAMETER
        state = attributes(tensor)
        state.pop("name", None)  # which PyTorch's tensors cannot be given
        is_special = bool(state) or not (is_parameter or kind is Tensor)
        self.has_subclasses |= is_special
        if is_parameter:
            arguments: tuple[Any, ...] = tensor.detach(), tensor.requires_grad, OrderedDict()
            if state and not self.plain:
                return _Global("torch._utils._rebuild_parameter_with_state"), (*arguments, state)
            return _Global("torch._utils._rebuild_parameter"), arguments

        array = array_of(tensor)
        storage = self.checkpoint.storage_of(array)
        strides = tuple(
            np.cumprod([1, *np.maximum(array.shape[:0:-1], 1)], dtype=int)[: array.ndim][::-1].tolist()
        )
        view: tuple[Any, ...] = storage, 0, array.shape, strides, tensor.requires_grad, OrderedDict()
        rebuild = _Global("torch._utils._rebuild_tensor_v2")
        if not storage.is_typed():
            rebuild, view = _Global("torch._utils._rebuild_tensor_v3"), (*view, array.dtype)
        if self.plain or not is_special:
            return rebuild, view
        named = _Global("torch.Tensor") if kind is Tensor else kind
        return _Global("torch._tensor._rebuild_from_type_v2"), (rebuild, named, view, state)


def _can_be_pickled(container: Any) -> bool:
    """Not a class that was made inside a function, nor a `defaultdict` of a lambda, nor a read-only view."""
    try:
        pickle.dumps((type(container), getattr(container, "default_factory", None)))
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True
