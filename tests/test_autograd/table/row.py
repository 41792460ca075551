"""The format of the op table. Each `rows_*.py` beside this file has a list `ROWS`.

    Row("cumsum", lambda x, dim: np.cumsum(x, dim), [S(T(3, 4), 1), S(T(0, 2), dim=0)], bad=[S(T(3), 1)])

A row names a function of `numbagrad`, and so of `torch`. Its reference takes the same arguments, with
arrays in the place of tensors. `test_table.py` checks every property on every sample, and `tests/peer` runs
them on PyTorch. `growth.py` makes them large for the benchmark.
"""

import functools
import importlib
import operator
import pkgutil
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np


class T:
    """A float tensor of this shape to differentiate by: uniform in [low, high), passed through `then`."""

    def __init__(self, *shape, low=-2.0, high=2.0, then=None):
        self.shape, self.low, self.high, self.then = shape, low, high, then

    def make(self, rng):
        # Exact in float32, so that both dtypes start from the same numbers.
        array = rng.uniform(self.low, self.high, self.shape)
        return np.array(self.then(array) if self.then else array, np.float32).astype(np.float64)

    def __repr__(self):
        return f"T{self.shape}"


class At(T):
    """A float tensor with exactly these values, such as ties and corners. Finite differences leave it out."""

    def __init__(self, values):
        self.values = np.array(values, np.float64)
        self.shape = self.values.shape

    def make(self, rng):
        return self.values.copy()

    def __repr__(self):
        return f"At({self.values.tolist()})"


class S:
    """One call's arguments. Among them, also inside lists and tuples, `T` and `At` become tensors that
    require grad, and NumPy arrays (indices, masks, targets) become tensors that do not."""

    on_pytorch = True
    is_by_name = False

    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = args, kwargs
        self.slots = []
        _replace((args, kwargs), self.slots.append)

    def ours_only(self):
        """PyTorch refuses this call, or differs from us on purpose."""
        self.on_pytorch = False
        return self

    def by_name(self):
        """Time the public function itself, without what the row's `call` does around it."""
        self.is_by_name = True
        return self

    def arrays(self, dtype=np.float64, seed=0):
        """An array for each slot."""
        rng = np.random.default_rng(seed)
        arrays = [slot.make(rng) if isinstance(slot, T) else slot for slot in self.slots]
        return [array.astype(dtype if array.dtype.kind == "f" else array.dtype) for array in arrays]

    def call(self, function, inputs):
        """Call `function` with `inputs` in the slots."""
        remaining = iter(inputs)
        args, kwargs = _replace((self.args, self.kwargs), lambda _: next(remaining))
        return function(*args, **kwargs)

    @property
    def varied(self):
        """The slots to differentiate by."""
        return [i for i, slot in enumerate(self.slots) if isinstance(slot, T)]

    @property
    def smooth(self):
        return not any(isinstance(slot, At) for slot in self.slots)

    @property
    def large(self):
        """Whether it is there to reach the kernels. The slower properties leave it out."""
        return any(np.prod(slot.shape) > 5000 for slot in self.slots)

    def signature(self):
        """The arguments in short, with a shape such as <3x4> for each tensor."""
        return ", ".join([*map(_short, self.args), *(f"{k}={_short(v)}" for k, v in self.kwargs.items())])

    def __repr__(self):
        described = _replace(
            (self.args, self.kwargs), lambda slot: slot if isinstance(slot, T) else slot.shape
        )
        return f"S{described}"


def _short(value):
    if isinstance(value, (T, np.ndarray)):
        return f"<{'x'.join(map(str, value.shape))}>"
    if isinstance(value, slice):
        return re.sub("None|:None$", "", f"{value.start}:{value.stop}:{value.step}")
    if type(value) in (list, tuple):
        return f"[{len(value)} of {_short(value[0])}]" if value[4:] else f"[{', '.join(map(_short, value))}]"
    return str(value)


def _replace(tree, function):
    if isinstance(tree, (T, np.ndarray)):
        return function(tree)
    if type(tree) in (list, tuple):
        return type(tree)([_replace(item, function) for item in tree])
    if type(tree) is dict:
        return {key: _replace(item, function) for key, item in tree.items()}
    return tree


@dataclass
class Row:
    name: str  # such as "sum", "Tensor.view" or "nn.functional.conv2d"
    reference: Callable  # the same call in NumPy
    samples: Sequence[
        S
    ]  # with an empty and a 0-d one where the op takes them, and a large one if it has a kernel
    bad: Sequence[S] = ()  # each must raise ValueError, RuntimeError, IndexError or TypeError
    call: Callable | None = None  # call(library, *args, **kwargs), if the name alone does not say how
    view: bool = False  # whether a result may share memory with an input
    elementwise: bool = False  # whether it works on `Value`s
    vmap: bool = True  # False if the result's shape depends on values
    timed: Sequence[Callable] = ()  # from lengths to a sample, if the shapes are coupled: see growth.py
    broadcasts: bool = False  # whether its last operand may be one row or column; elementwise rows' may
    transposes: bool = True  # False if PyTorch refuses a transposed operand, so that there is nothing to time

    def function(self, library, by_name=False):
        if self.call and not by_name:
            return functools.partial(self.call, library)
        return operator.attrgetter(self.name)(library)


@functools.cache
def all_rows():
    names = [m.name for m in pkgutil.iter_modules([str(Path(__file__).parent)]) if m.name.startswith("rows_")]
    return [row for name in names for row in importlib.import_module(f"{__package__}.{name}").ROWS]
