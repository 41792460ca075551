"""`torch.nn.modules`: all layers again, with the bases and helpers that programs import from there.

PyTorch spreads them over many files. Here each of those is this one module.
"""

import functools
import sys
from collections.abc import Iterable
from typing import Any

import nn
from nn.layers.convolution import ConvTransposeNd, _Convolution
from nn.layers.lazy import LazyModuleMixin as LazyModuleMixin
from nn.layers.loss import _Loss as _Loss
from nn.layers.loss import _WeightedLoss as _WeightedLoss
from nn.layers.normalization import BatchNormNd, _RunningNorm
from nn.layers.normalization import _InstanceNorm as _InstanceNorm
from nn.layers.recurrent import _Cell
from nn.state import IncompatibleKeys

_BatchNorm, _NormBase, _ConvNd, _ConvTransposeNd = BatchNormNd, _RunningNorm, _Convolution, ConvTransposeNd
_IncompatibleKeys, RNNCellBase = IncompatibleKeys, _Cell
_FILES = """activation batchnorm channelshuffle container conv distance dropout flatten fold instancenorm lazy
linear loss module normalization padding pixelshuffle pooling rnn sparse transformer upsampling utils"""


def _repeated(count: int, sizes: Any) -> tuple[Any, ...]:
    return tuple(sizes) if isinstance(sizes, Iterable) else (sizes,) * count


def _ntuple(n: int, name: str = "parse") -> functools.partial:
    return functools.partial(_repeated, n)


_single, _pair, _triple, _quadruple = map(_ntuple, (1, 2, 3, 4))


def consume_prefix_in_state_dict_if_present(state_dict: dict[str, Any], prefix: str) -> None:
    """Take a prefix, such as "module.", off the keys that have it."""
    for key in list(state_dict):
        state_dict[key.removeprefix(prefix)] = state_dict.pop(key)
    metadata = getattr(state_dict, "_metadata", {})
    for key in list(metadata):
        metadata[f"{key}.".removeprefix(prefix).removesuffix(".")] = metadata.pop(key)


__all__ = [name for name in nn.__all__ if isinstance(vars(nn).get(name), type)]
__path__: list[str] = []
globals().update({name: vars(nn)[name] for name in __all__})
globals().update(dict.fromkeys(_FILES.split(), sys.modules[__name__]))
sys.modules.update({f"{__name__}.{file}": sys.modules[__name__] for file in _FILES.split()})


def __getattr__(name: str) -> Any:
    """What `nn` loads on first use."""
    if name != "SyncBatchNorm":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return nn.SyncBatchNorm
