"""Devices: the answers of a machine without a GPU, so that scripts which ask for one still run."""

from __future__ import annotations

import contextlib
import enum
import types
from typing import Any

from autograd import amp


class device:
    """A device's name, such as `device("cpu")`. Any can be named, but only the CPU can be used."""

    def __init__(self, type: Any, index: int | None = None) -> None:
        kind, _, number = (f"cuda:{type}" if isinstance(type, int) else str(type)).partition(":")
        self.type, self.index = kind, int(number) if number else index

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}{'' if self.index is None else f', index={self.index}'})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (device, str)) and str(self) == str(other)

    def __enter__(self) -> device:
        check_device(self)
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def __hash__(self) -> int:
        return hash(str(self))


CPU = device("cpu")


def check_device(wanted: Any) -> None:
    """Refuse any device but the CPU. None stands for the default, which is the CPU."""
    if wanted is not None and device(wanted).type != "cpu":
        raise RuntimeError(f"numbagrad runs on the CPU only, not on device {str(device(wanted))!r}")


def set_default_device(device: Any) -> None:
    """Accept the CPU, which is always the default."""
    check_device(device)


def get_default_device() -> device:
    """The CPU."""
    return CPU


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """A hint that changes nothing: the same inputs, seed and number of threads always give the same bits."""


def set_float32_matmul_precision(precision: str) -> None:
    """A hint that changes nothing: float32 products always have float32's full precision."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f'the precision must be "highest", "high" or "medium", not {precision!r}')


def set_num_interop_threads(num: int) -> None:
    """A hint that changes nothing: ops run one after another, each on all threads."""


def set_flush_denormal(mode: bool) -> bool:
    """False, which says that numbers too small to be normal are not flushed to 0."""
    return False


class memory_format(enum.Enum):
    """The order that `is_contiguous` and `reshape` go by. It changes neither values nor the speed of ops."""

    contiguous_format = enum.auto()
    channels_last = enum.auto()
    preserve_format = enum.auto()


contiguous_format, channels_last, preserve_format = memory_format
strided, sparse_coo, sparse_csr = "strided", "sparse_coo", "sparse_csr"  # what a tensor's `layout` can be


class Absent(types.ModuleType):
    """An accelerator or backend that is not there. Its switches can be set, and do nothing."""

    def __init__(self, name: str, **attributes: Any) -> None:
        super().__init__(f"autograd.{name}", "Never available: numbagrad runs on the CPU only.")
        vars(self).update(attributes, __path__=[])  # so that the modules among them can be imported

    def is_available(self) -> bool:
        """False."""
        return False

    def is_built(self) -> bool:
        """False."""
        return False

    def device_count(self) -> int:
        """0."""
        return 0

    def current_accelerator(self, check_available: bool = False) -> None:
        """None."""

    def manual_seed(self, seed: int) -> None:
        """Nothing to seed: use `ag.manual_seed`."""

    manual_seed_all = manual_seed

    def synchronize(self, device: Any = None) -> None:
        """Nothing to wait for: every op has finished when it returns."""

    def empty_cache(self, device: Any = None) -> None:
        """Nothing to free."""

    reset_peak_memory_stats = empty_cache
    is_initialized = is_bf16_supported = is_built

    def memory_allocated(self, device: Any = None) -> int:
        """0."""
        return 0

    max_memory_allocated = memory_reserved = max_memory_reserved = memory_allocated

    def get_rng_state_all(self) -> list[Any]:
        """No generators' states."""
        return []

    def set_rng_state_all(self, new_states: Any) -> None:
        """Nothing to set."""

    def flags(self, *switches: Any, **named: Any) -> contextlib.AbstractContextManager[None]:
        """A block that changes nothing."""
        return contextlib.nullcontext()

    sdp_kernel = flags


class _CudaScaler(amp.GradScaler):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cuda", *args, **kwargs)


_AMP = {name: getattr(amp, name) for name in ("autocast", "custom_bwd", "custom_fwd")}


cuda: Any = Absent(
    "cuda", amp=Absent("cuda.amp", **_AMP, GradScaler=_CudaScaler), OutOfMemoryError=MemoryError
)
cpu: Any = Absent("cpu", amp=amp, is_available=lambda: True, device_count=lambda: 1)
xpu: Any = Absent("xpu")
mps: Any = Absent("mps")
accelerator: Any = Absent("accelerator")
backends: Any = Absent(
    "backends",
    cuda=Absent("backends.cuda", matmul=types.SimpleNamespace(allow_tf32=False)),
    cudnn=Absent("backends.cudnn", enabled=False, benchmark=False, deterministic=True, allow_tf32=False),
    mkldnn=Absent("backends.mkldnn", enabled=False),
    mps=Absent("backends.mps"),
)
