"""Random numbers: seedable generators whose state can be saved. The draws are in `ops/draws.py`."""

from __future__ import annotations

import json
import operator
import secrets
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from autograd.core.modes import state
from autograd.core.tensor_base import array_of, as_tensor, wrap
from autograd.kernels.runtime.taping import current_tape, refuse

if TYPE_CHECKING:
    from autograd._tensor import Tensor


class Generator:
    """A stream of seeds (PCG64), one for each draw. The numbers differ from PyTorch's."""

    def __init__(self, device: Any = "cpu") -> None:
        if str(device).partition(":")[0] != "cpu":
            raise RuntimeError(f"numbagrad runs on the CPU only, not on {device}")
        self.manual_seed(0)

    def manual_seed(self, seed: int) -> Self:
        """Restart the stream from a seed."""
        refuse("it seeds a generator")
        self._seed = operator.index(seed) % 2**64
        self._numpy: Any = None  # made on first use, since `numpy.random` is slow to import
        return self

    def seed(self) -> int:
        """Restart the stream from a seed that the system picks, and return it."""
        return self.manual_seed(secrets.randbits(63))._seed

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        refuse("it reads a generator's state")
        return self._seed

    def get_state(self) -> Tensor:
        """The stream's position, as a uint8 tensor."""
        refuse("it reads a generator's state")
        text = json.dumps({"seed": self._seed, "stream": self._stream().bit_generator.state})
        return wrap(np.frombuffer(text.encode(), np.uint8).copy())

    def set_state(self, new_state: Any) -> Self:
        """Go to a position that `get_state` gave."""
        refuse("it sets a generator's state")
        stream = np.random.default_rng()
        try:
            saved = json.loads(array_of(as_tensor(new_state)).tobytes())
            stream.bit_generator.state = saved["stream"]
            self._seed, self._numpy = saved["seed"], stream
        except (ValueError, KeyError, TypeError):
            raise ValueError(
                "this is not a random state from numbagrad's get_state or get_rng_state"
            ) from None
        return self

    def _next_seeds(self, count: int) -> np.ndarray:
        return self._stream().bit_generator.random_raw(count)

    def _take_back_seeds(self, count: int) -> None:
        bits = self._stream().bit_generator
        half_used = bits.state  # moving drops the half of a word that is kept for a 32-bit draw
        bits.state = {**half_used, "state": bits.advance(-count).state["state"]}  # type: ignore[attr-defined]

    def _stream(self) -> np.random.Generator:
        if self._numpy is None:
            self._numpy = np.random.default_rng(self._seed)
        return self._numpy


default_generator = Generator()
default_generator.seed()


def manual_seed(seed: int) -> Generator:
    """Seed the generator that initialisation, dropout and shuffling use by default."""
    return default_generator.manual_seed(seed)


def seed() -> int:
    """Restart the default generator from a seed that the system picks, and return that."""
    return default_generator.seed()


def initial_seed() -> int:
    """The default generator's seed."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The default generator's position, as a uint8 tensor."""
    return default_generator.get_state()


def set_rng_state(new_state: Any) -> None:
    """Move the default generator to a position that `get_rng_state` gave."""
    default_generator.set_state(new_state)


def numpy_generator(generator: Generator | None = None) -> np.random.Generator:
    """The NumPy generator behind `generator`, to draw from now."""
    refuse("it draws from NumPy's generator", "draw outside, and pass the result in")
    return _about_to_draw(generator or default_generator)


def next_seed(generator: Generator | None = None) -> np.ndarray:
    """The stream's next 64 bits, as a new 0-d array. Each random op takes one, as an input."""
    generator = generator or default_generator
    seed = np.array(_about_to_draw(generator).bit_generator.random_raw(), np.uint64)
    if tape := current_tape():
        tape.seed(generator, seed)
    return seed


def _about_to_draw(generator: Generator) -> np.random.Generator:
    for observer in state.observers:
        observer.sampling(generator)
    return generator._stream()
