"""The tape: everything that one call does to arrays, as statements, while the call really runs.

All computing goes through a dispatcher, which hands it to the tape. Views need no entry: an array is known by
the block of memory that it lies in, its offset and its strides. A block is one of three things:

- the result of an earlier statement,
- from outside the call, such as a parameter or an argument,
- or else a constant, which the call made without reading any tensor, as `zeros` does.
"""

from __future__ import annotations

import contextlib
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np

from autograd.compiler.numbers import Varying, plain
from autograd.compiler.refusal import Refusal
from autograd.core.modes import Observer
from autograd.core.node import Node, next_number
from autograd.core.origins import Origin
from autograd.kernels.codegen.symbols import Symbol
from autograd.kernels.codegen.trace import Buffer, Statement, Trace, Untraceable, View, dense
from autograd.kernels.dispatch import TRACING_ERRORS, Dispatcher
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.taping import tapes

OUTSIDE = -1  # the slot of a buffer from outside, until the program gives it one
_MOST_STATEMENTS = 200_000


class Place(NamedTuple):
    """An array in a buffer, in bytes: it may have another dtype."""

    buffer: Buffer
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype


class KernelCall(NamedTuple):
    """A launch of a kernel that was written by hand."""

    recorded: Any
    places: list[Place]
    writes: list[Buffer]


class PythonCall(NamedTuple):
    """A call of a reference that has no plan. Its arrays are `Place`s."""

    function: Callable[..., Any]
    operands: list[Any]
    settings: dict[str, Any]
    results: list[Place | None]
    writes: list[Buffer]


class Memory:
    """An array's memory at an address, for NumPy. What is made of it has no base that leads to the array."""

    def __init__(self, address: int, like: Any, owner: Any, read_only: bool = False) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "data": (address, read_only),
            "shape": like.shape,
            "strides": like.strides,
            "typestr": like.dtype.str,
            "version": 3,
        }

    def array(self) -> np.ndarray:
        """The array, with the one object of its dtype that the engine tests for."""
        array = np.asarray(self)
        return array if array.dtype is np.dtype(array.dtype.type) else array.view(array.dtype.type)


def root_of(array: np.ndarray) -> np.ndarray:
    """The array that owns a view's memory."""
    root = base = array
    while (base := getattr(base, "base", None)) is not None:  # type: ignore[assignment]
        root = base if isinstance(base, np.ndarray) else root
    return root


def _leaves(result: Any) -> list[Any]:
    return list(result) if type(result) in (tuple, list) else [result]


def _changed(dispatcher: Dispatcher, operands: Sequence[Any], result: Any) -> list[np.ndarray]:
    """The operands that a call has written to: it gives them back, or else gives nothing."""
    arrays = [x for x in operands[: dispatcher.writes if result is None else None] if type(x) is np.ndarray]
    roots = {id(root_of(x)) for x in _leaves(result) if type(x) is np.ndarray}
    return [x for x in arrays if result is None or id(root_of(x)) in roots]


def _in_order_of(array: np.ndarray, view: View) -> np.ndarray:
    """A result in the memory order that the kernels would give it, which NumPy may not have."""
    order = buffers.order_of(view.shape, view.strides)
    if buffers.memory_order(array) == order:
        return array
    twin = np.empty([array.shape[axis] for axis in order], array.dtype).transpose(np.argsort(order))
    twin[...] = array
    return twin


def _as_arrays(result: Any) -> Any:
    """NumPy's numbers lie in no memory that could be followed."""
    if type(result) in (tuple, list):
        return type(result)(map(_as_arrays, result))
    return np.asarray(result) if isinstance(result, np.generic) else result


class Tape(Trace, Observer):
    """The statements of one call. It is an observer too, to learn which op they belong to."""

    def __init__(self, keeps_originals: bool) -> None:
        super().__init__()
        self.keeps_originals = keeps_originals  # of what comes from outside, so that the call can be undone
        self.first_node = next_number()
        self.refusal: Refusal | None = None
        self.label = ""  # the op at work
        self.labels: dict[Buffer, str] = {}  # the op that made each buffer
        self.held: set[Buffer] = set()  # those that an array has stood for
        self.tables: list[weakref.ref] = []  # the constants that the running plan has used
        self.blocks: dict[
            int, tuple[weakref.ref, Buffer, int]
        ] = {}  # by the id of their root, with its address
        self.outside: dict[Buffer, np.ndarray] = {}
        self.numbers: dict[Buffer, Varying] = {}
        self.seeds: list[tuple[Any, Buffer]] = []  # with the generator that each came from
        self.starts: dict[Buffer, np.ndarray] = {}  # what the constants held when they were first used
        self.written: set[Buffer] = set()
        self.scratch: list[Buffer] | None = None  # of the plan that is running
        self.handles: dict[int, np.ndarray] = {}
        self.has_run_backward = False

    # Starting and stopping.

    def start(self) -> None:
        """Hear of this thread's work."""
        if self.refusal is None:
            tapes[get_ident()] = self

    def stop(self) -> None:
        """Hear no more."""
        tapes.pop(get_ident(), None)

    @contextlib.contextmanager
    def muted(self) -> Iterator[None]:
        """What runs in here is no part of the call."""
        watcher = sys.getprofile()
        sys.setprofile(None)
        self.stop()
        try:
            yield
        finally:
            self.start()
            sys.setprofile(watcher)

    def refuse(self, cause: str, remedy: str) -> None:
        """Give up. The call goes on as a plain one."""
        self.refusal = self.refusal or Refusal.here(cause, remedy)
        self.stop()

    def before(self, op: Any) -> None:
        self.label = self.label if self.label.endswith(" backward") else op.name

    def visiting(self, node: Node | None) -> None:
        """Backward has come to a node, or to its end."""
        self.has_run_backward, self.label = True, f"{node.op.name} backward" if node and node.op else ""
        if node and not all(isinstance(listener, Origin) for listener in node.listeners):
            self.refuse("backward calls a hook, or retains a gradient", "remove the hook")
        elif node and node.op and node.number < self.first_node:
            self.refuse(
                "backward goes on into a graph from outside", "detach() the input, or call backward outside"
            )

    # From arrays to buffers.

    def _bind(self, root: np.ndarray, buffer: Buffer, address: int | None = None) -> Buffer:
        self.blocks[id(root)] = weakref.ref(root), buffer, root.ctypes.data if address is None else address
        self.held.add(buffer)
        return buffer

    def _known(self, root: np.ndarray) -> Buffer | None:
        """The buffer of a block, unless that is a constant, which NumPy is still free to change."""
        reference, buffer, _ = self.blocks.get(id(root), (lambda: None, None, 0))
        is_constant = buffer in self.starts and buffer not in self.written
        return buffer if reference() is root and not is_constant else None

    def alias(self, array: np.ndarray) -> tuple[np.ndarray, Buffer]:
        """An array from outside, as one with a block of its own, so that its views are told from others'."""
        alias = Memory(array.ctypes.data, array, array, not array.flags.writeable).array()
        buffer = self._bind(root_of(alias), Buffer(array.dtype, array.size, OUTSIDE))
        self.outside[buffer] = array
        return alias, buffer

    def allocated(self, array: np.ndarray) -> None:
        """The pool has handed out an array."""
        if self.scratch is not None:
            self.scratch.append(self._bind(array, Buffer(array.dtype, array.size)))

    def zeroed(self, array: np.ndarray) -> None:
        """An array from the pool has been filled with zeros."""
        if self.scratch is not None and array.size:
            self.copy(array.dtype.type(0), self._view(array))

    def varies(self, tensor: Any) -> bool:
        """Whether a tensor may hold other values in another call."""
        return (
            tensor._level is not None or tensor._view is not None or bool(self._known(root_of(tensor._data)))
        )

    def seed(self, generator: Any, seed: np.ndarray) -> None:
        """A seed has been drawn, as one will be for each replay."""
        self.seeds.append((generator, self._bind(seed, Buffer(seed.dtype, 1, OUTSIDE))))

    def _constant(self, root: np.ndarray) -> Buffer:
        reference, buffer, _ = self.blocks.get(id(root), (lambda: None, None, 0))
        if not (root.flags.forc or root.ravel("K").base is root):
            raise Untraceable("an array lies in memory that NumPy does not own")
        values = root.ravel("K")
        if self.scratch is not None and root.ndim:
            self.tables.append(weakref.ref(root))
        if reference() is not root or buffer is None or self.starts[buffer].tobytes() != values.tobytes():
            buffer = self._bind(root, Buffer(root.dtype, root.size))
            self.starts[buffer] = values.copy()
        return buffer

    def place(self, array: np.ndarray) -> Place:
        """Where an array lies."""
        root = root_of(array)
        buffer = self._known(root) or self._constant(root)
        return Place(
            buffer, array.ctypes.data - self.blocks[id(root)][2], array.shape, array.strides, array.dtype
        )

    def _view(self, array: np.ndarray) -> View:
        buffer, offset, shape, strides, dtype = self.place(array)
        if dtype != buffer.dtype or not array.flags.aligned:
            raise Untraceable("an array's bytes are regrouped")
        return View(buffer, offset // dtype.itemsize, shape, tuple([x // dtype.itemsize for x in strides]))

    def _symbol(self, operand: Any) -> Any:
        if type(operand) is Varying:
            buffer = Buffer(np.dtype(float), 1, OUTSIDE)
            self.numbers[buffer] = operand
            return Symbol(self, View(buffer, 0, (), ()), weak=True)
        return Symbol(self, self._view(operand)) if type(operand) is np.ndarray else operand

    def number_in(self, view: View) -> np.generic | None:
        values = None if view.buffer in self.written else self.starts.get(view.buffer)
        return values[view.offset] if values is not None and not any(view.strides) else None

    def value_of(self, view: View, convert: Callable[[Any], Any]) -> Any:
        if view.buffer in self.numbers:
            return convert(self.numbers[view.buffer])
        if (number := self.number_in(view)) is None:
            raise Untraceable("it branches on the values of an array")
        return convert(number)

    def add(self, statement: Statement) -> None:
        super().add(statement)
        self._note_writes(statement.written)

    def _note_writes(self, changed: Sequence[Buffer]) -> None:
        for buffer in changed:
            self.labels.setdefault(buffer, self.label)
            self._turned.pop(buffer, None)
            self.written.add(buffer)

    # What the dispatchers hand over.

    def call(self, dispatcher: Dispatcher, operands: Sequence[Any], settings: dict[str, Any]) -> Any:
        """Do what the dispatcher would, and note it."""
        watcher = sys.getprofile()
        sys.setprofile(None)
        try:
            operands = [np.asarray(x) if isinstance(x, np.generic) else x for x in operands]
            settings = {name: x.pinned() if type(x) is Varying else x for name, x in settings.items()}
            varies = any(
                type(x) is Varying or (type(x) is np.ndarray and self._known(root_of(x))) for x in operands
            )
            if varies and len(self.statements) > _MOST_STATEMENTS:
                self.refuse(
                    f"it has more than {_MOST_STATEMENTS:,} operations", "compile one step of its loop"
                )
            elif varies:
                for way in self._as_formula, self._as_plan, self._as_python:
                    length = len(self.statements)
                    if (result := way(dispatcher, operands, settings)) is not NotImplemented:
                        return result
                    self.forget_since(length)
            return self._run(dispatcher, operands, settings)
        except Exception:
            self.refuse("an op raised an error", "let the error end the call")
            raise
        finally:
            sys.setprofile(watcher)

    def _run(self, dispatcher: Dispatcher, operands: Sequence[Any], settings: dict[str, Any]) -> Any:
        with self.muted():
            return _as_arrays(dispatcher(*map(plain, operands), **settings))

    def _as_formula(self, dispatcher: Dispatcher, operands: Sequence[Any], settings: dict[str, Any]) -> Any:
        formula = dispatcher.formula if dispatcher.planner else dispatcher.reference
        try:
            with self.muted():
                symbols = (
                    NotImplemented if formula is None else formula(*map(self._symbol, operands), **settings)
                )
        except TRACING_ERRORS:
            return NotImplemented
        if symbols is NotImplemented:
            return NotImplemented
        result = self._run(dispatcher, operands, settings)
        arrays = _leaves(result)
        for i, (symbol, array) in enumerate(zip(_leaves(symbols), arrays, strict=True)):
            if type(symbol) is Symbol and array.size and not self._known(root_of(array)):
                arrays[i] = array = _in_order_of(array, symbol.place)
                self._hold_result(symbol.place, array, root_of(array))
        return type(result)(arrays) if type(result) in (tuple, list) else arrays[0]

    def _hold_result(self, view: View, array: np.ndarray, root: np.ndarray) -> None:
        """From now on `array` means what the statements left in `view`."""
        buffer, order = view.buffer, range(array.ndim)
        steps = [(view.strides[i] * array.itemsize, array.strides[i]) for i in order if array.shape[i] > 1]
        is_new = buffer in self.written and buffer not in self.held
        if (
            is_new
            and buffer.size == root.size == array.size
            and all(ours == theirs for ours, theirs in steps)
        ):
            self._bind(root, buffer, array.ctypes.data - view.offset * array.itemsize)
        else:
            buffer = self._bind(root, Buffer(root.dtype, root.size))
            self.copy(view, self._view(array))

    def _as_plan(self, dispatcher: Dispatcher, operands: Sequence[Any], settings: dict[str, Any]) -> Any:
        operands = [x.pinned() if type(x) is Varying else x for x in operands]
        with self.muted():
            plan = dispatcher.planner and dispatcher.by_plan(operands, settings, runs=False)
        if plan is None:
            return NotImplemented
        arrays, first = [x for x in operands if type(x) is np.ndarray and x.size], len(self.statements)
        self.written.update(x for x in [self.place(array).buffer for array in arrays] if x in self.starts)
        outer, self.scratch, self.tables = (self.scratch, self.tables), [*(self.scratch or ())], []
        try:
            result = _as_arrays(plan(*operands))
        finally:
            tables, (self.scratch, self.tables) = self.tables, outer
            self.handles.clear()
        if result is NotImplemented or self.refusal:
            return result
        changed = [self.place(x).buffer for x in _changed(dispatcher, operands, result)]
        for statement in self.statements[first:]:
            if type(statement.detail) is KernelCall:
                statement.detail.writes.extend(changed)
        self._note_writes(changed)
        # An array that NumPy made during the plan may depend on the operands. The plan's tables outlast it.
        results = [x for x in _leaves(result) if x is not None and x.size]
        if all(table() is not None for table in tables) and all(self._known(root_of(x)) for x in results):
            return result
        self.forget_since(first)
        return self._note_python_call(dispatcher, operands, settings, lambda: result)

    def launch(self, compiled: Callable[..., None], tasks: int, arguments: Sequence[Any]) -> None:
        """A kernel that was written by hand is about to run."""
        from autograd.kernels.runtime.recorded import record

        if self.scratch is None:
            return self.refuse(
                f"{self.label} runs a kernel that is in no plan", "move it out of the compiled function"
            )
        with self.muted():
            recorded, arrays = record(compiled, tasks, arguments, self.handles)
        places = [self.place(array) for array in arrays]
        buffers = {place.buffer for place in places}
        self.opaque(KernelCall(recorded, places, [x for x in self.scratch if x in buffers]), buffers)

    def launches(self, launches: Sequence[Any], operands: Sequence[Any]) -> None:
        """Kernels that were emitted by hand are about to run. An operand that is no array holds a place."""
        from autograd.kernels.runtime.launches import CHECK
        from autograd.kernels.runtime.recorded import Rebased

        places = [self.place(x if type(x) is np.ndarray else operands[0]) for x in operands]
        buffers = {place.buffer for place in places}
        for launch in launches:
            if launch.function == CHECK:
                self.check(self._view(operands[launch.words[0]]))
            else:
                writes = [x for x in self.scratch or () if x in buffers]
                self.opaque(KernelCall(Rebased(launch), places, writes), buffers)

    def _as_python(self, dispatcher: Dispatcher, operands: Sequence[Any], settings: dict[str, Any]) -> Any:
        operands = [x.pinned() if type(x) is Varying else x for x in operands]
        return self._note_python_call(
            dispatcher, operands, settings, lambda: self._run(dispatcher, operands, settings)
        )

    def _note_python_call(
        self,
        dispatcher: Dispatcher,
        operands: Sequence[Any],
        settings: dict[str, Any],
        run: Callable[[], Any],
    ) -> Any:
        places = [self.place(x) if type(x) is np.ndarray else x for x in operands]
        result, roots = (
            run(),
            {
                id(root_of(x)): place.buffer
                for x, place in zip(operands, places, strict=True)
                if type(place) is Place
            },
        )
        call = PythonCall(
            dispatcher,
            places,
            settings,
            [],
            [roots[id(root_of(x))] for x in _changed(dispatcher, operands, result)],
        )
        for array in _leaves(result):
            if array is not None and type(array) is not np.ndarray:
                self.refuse(
                    f"{self.label} gives a {type(array).__name__}", "move it out of the compiled function"
                )
                return result
            is_new = array is not None and array.size and id(root := root_of(array)) not in roots
            if is_new:
                call.writes.append(self._known(root) or self._bind(root, Buffer(root.dtype, root.size)))
            call.results.append(self.place(array) if is_new else None)
        self.opaque(call, roots.values())
        return result

    def truth(self, array: np.ndarray) -> bool:
        """`bool(array.all())`, which a replay checks."""
        answer = bool(array.all())
        if array.size and self._known(root_of(array)):
            self.check((np.all(Symbol(self, self._view(array))) == answer).place)  # type: ignore[call-overload]
        return answer

    def own_result(self, array: np.ndarray) -> Place:
        """Where an array that the caller gets lies. A constant must be made anew for each call."""
        place = self.place(array)
        self.written.add(place.buffer)
        return place

    def opening_statements(self) -> list[Statement]:
        """Give the constants their values. One that the call changes is copied or filled first."""
        opening = Trace()
        for buffer, values in self.starts.items():
            if buffer not in self.written:
                buffer.constant = values
            elif values.size:
                bits = values.view(f"u{values.itemsize}")
                source = values[0] if (bits == bits[0]).all() else Symbol.of(opening, values).place
                opening.copy(source, dense(buffer.dtype, values.shape, (0,))._replace(buffer=buffer))
        return opening.statements
