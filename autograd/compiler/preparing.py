"""What a program makes of unchanged weights alone, it makes once: packed panels, or a batch norm's factors.

A *source* is a tensor that the program does not write, and whose memory counts every write. Whatever is kept
is made again when one of its sources' counts has moved. Programs that need the same thing share it.
"""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from autograd.compiler.program import ANCHOR, Home, Program, fixed_home
from autograd.compiler.tensors import Outside
from autograd.kernels.codegen.trace import CHECK, OPAQUE, PRODUCT, Access, Buffer, Positions, Statement
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.taping import lock_for_one_process
from autograd.kernels.vectors.target import CACHE_LINE

_MOST_COPIES, _SPARE_BYTES = 5, 1 << 20  # what is kept may take this many times the room of the sources
_LONGEST_RECIPE = 64

_writes = operator.attrgetter("writes")
_making = lock_for_one_process()
_kept: weakref.WeakValueDictionary[Hashable, Kept] = weakref.WeakValueDictionary()


def _bytes(buffer: Buffer) -> int:
    return buffer.size * buffer.dtype.itemsize


class _Recipe(NamedTuple):
    result: Buffer
    statements: list[Statement]
    sources: dict[Buffer, Outside]


class Kept:
    """One buffer, and the program that fills it from its sources."""

    def __init__(self, recipe: _Recipe, array: np.ndarray) -> None:
        buffer, statements, sources = recipe
        self.array, self._arrays = array, [x.array for x in sources.values()]
        self._memories = [x.tensor._memory for x in sources.values()]
        homes = {x: fixed_home(source.array) for x, source in sources.items()}
        self._program = Program(statements, homes | {buffer: fixed_home(self.array)})
        self._seen: list[int] | None = None

    def refresh(self) -> None:
        """Fill the buffer, unless it is up to date."""
        if (writes := list(map(_writes, self._memories))) != self._seen:
            self._program.run(ANCHOR, buffers.empty(self._program.arena_bytes, np.uint8))
            self._seen = writes


def _recipes(statements: Sequence[Statement], sources: Collection[Buffer]) -> dict[Buffer, list[int]]:
    """For each result that comes from sources and constants alone, the statements that lead to it."""
    last_write = {x: i for i, statement in enumerate(statements) for x in statement.written}
    recipes: dict[Buffer, list[int]] = {}
    spoilt: set[Buffer] = set()
    for i, statement in enumerate(statements):
        read = {x.buffer for x in statement.reads}
        for buffer in read:
            if last_write.get(buffer, -1) >= i:  # it is read before it is complete
                spoilt.add(buffer)
        made = [x for x in read if not (x in sources or x.constant is not None or type(x) is Positions)]
        target = statement.target.buffer
        if (
            statement.function in (PRODUCT, CHECK, OPAQUE)
            or target.slot is not None
            or any(x in spoilt or x not in recipes for x in made)
        ):
            spoilt.update(statement.written)
        else:
            recipes[target] = sorted({i, *recipes.get(target, ()), *[j for x in made for j in recipes[x]]})
            if len(recipes[target]) > _LONGEST_RECIPE:
                spoilt.add(target)
    return {x: recipe for x, recipe in recipes.items() if x not in spoilt}


def _identity(recipe: _Recipe) -> Hashable:
    """The same for any two recipes that make the same thing."""
    sources, numbers = recipe.sources, dict[Buffer, int]()

    def of(x: Access | np.generic) -> Hashable:
        if not isinstance(x, Access):
            return x.dtype, x.tobytes()
        buffer = x.buffer
        if buffer in sources:
            which: Hashable = id(sources[buffer].array), id(sources[buffer].tensor._memory)
        elif buffer.constant is not None:
            which = buffer.constant.tobytes()
        else:
            which = numbers.setdefault(buffer, len(numbers))
        return which, type(buffer) is Positions, buffer.dtype, buffer.size, x.offset, x.walk

    return tuple([(x.function, *map(of, (x.target, *x.operands)), *x[3:]) for x in recipe.statements])


class Preparation:
    """Takes out of a program what is worth keeping: what a product reads, or what is read many times over.

    Args:
        statements: the program's.
        sources: the tensors that it may count on.
        outliving: the results that each call must make anew.

    Attributes:
        statements: those that are left.
        homes: where the kept buffers lie.
        used: the sources that they come from.
    """

    def __init__(
        self,
        statements: Sequence[Statement],
        sources: Mapping[Buffer, Outside],
        outliving: Collection[Buffer],
    ) -> None:
        self.used: dict[Buffer, Outside] = {}
        self._keys: dict[Buffer, Hashable] = {}
        self._wanted: dict[Hashable, _Recipe] = {}
        self._room = _SPARE_BYTES
        recipes, needed, left = _recipes(statements, sources), set(outliving), []
        for statement in reversed(statements):
            target = statement.target.buffer
            if target in self._keys or (target in recipes and target not in needed):
                continue
            left.append(statement)
            for buffer in [x.buffer for x in statement.reads if x.buffer in recipes]:
                is_reread = statement.function in (PRODUCT, OPAQUE) or statement.size > buffer.size
                if is_reread and buffer not in outliving and buffer not in self._keys:
                    steps = [statements[i] for i in recipes[buffer]]
                    read = [x.buffer for step in steps for x in step.reads]
                    self._want(_Recipe(buffer, steps, {x: sources[x] for x in read if x in sources}))
                needed.add(buffer)
        self.statements, self._kept = left[::-1], self._find_or_make()
        self.homes: dict[Buffer, Home] = {
            x: fixed_home(self._kept[key].array) for x, key in self._keys.items()
        }

    def _want(self, recipe: _Recipe) -> None:
        if (key := _identity(recipe)) not in self._wanted:
            earned = _MOST_COPIES * sum(_bytes(x) for x in recipe.sources if x not in self.used)
            if not recipe.sources or self._room + earned < _bytes(recipe.result):
                return
            self._room += earned - _bytes(recipe.result)
            self._wanted[key] = recipe
            self.used |= recipe.sources
        self._keys[recipe.result] = key

    def _find_or_make(self) -> dict[Hashable, Kept]:
        """What is new lies in one block, in the order of its use, so that it gets huge pages."""
        kept = {key: x for key in self._wanted if (x := _kept.get(key))}
        sizes = {key: _bytes(x.result) for key, x in reversed(self._wanted.items()) if key not in kept}
        block = buffers.empty(sum(sizes.values()) + len(sizes) * CACHE_LINE, np.uint8)
        for key, size in sizes.items():
            array, block = np.split(block[-block.ctypes.data % CACHE_LINE :], [size])
            kept[key] = _kept[key] = Kept(self._wanted[key], array)
        return kept

    @property
    def bytes(self) -> int:
        """The memory that it holds."""
        return sum(x.array.nbytes for x in self._kept.values())

    def refresher(self) -> Callable[[], None]:
        """What a replay calls before its run, to bring all that is kept up to date."""
        kept, memories = list(self._kept.values()), [x.tensor._memory for x in self.used.values()]
        seen = None

        def refresh() -> None:
            nonlocal seen
            if (writes := list(map(_writes, memories))) != seen:
                with _making:
                    for one in kept:
                        one.refresh()
                seen = writes

        return refresh
