"""The tape: everything that one call does to arrays, as statements, while the call really runs.

All computing goes through a dispatcher, which hands it to the tape. The tape notes it in the first of three
ways that works: as a formula, which fuses with its neighbours; as the launches of a plan; or as a call of
Python.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from threading import get_ident
from typing import Any, NamedTuple

import numpy as np

from autograd.compiler.attention import Finder
from autograd.compiler.authors import is_users
from autograd.compiler.messages import Messages
from autograd.compiler.numbers import Numbers, Varying, pinned, plain
from autograd.compiler.places import OUTSIDE, Blocks, Place, buffer_for, root_of
from autograd.compiler.refusal import Refusal
from autograd.compiler.script import Script
from autograd.core.modes import Observer, state
from autograd.core.node import Node, next_number
from autograd.core.origins import Origin
from autograd.core.tensor_base import copied, current
from autograd.kernels.codegen.primitives import lowering
from autograd.kernels.codegen.symbols import Symbol
from autograd.kernels.codegen.trace import (
    COPY,
    PRODUCT,
    UNFUSED,
    Access,
    Buffer,
    Statement,
    Trace,
    Untraceable,
    View,
)
from autograd.kernels.dispatch import TRACING_ERRORS, Dispatcher, decline
from autograd.kernels.runtime import buffers
from autograd.kernels.runtime.launches import CHECK, Launch
from autograd.kernels.runtime.recorded import Rebased, Recorded, record
from autograd.kernels.runtime.taping import MOVE_IT_OUT, tapes

_MOST_STATEMENTS = 200_000


class KernelCall(NamedTuple):
    """A launch of a kernel that was written by hand."""

    recorded: Recorded | Rebased
    places: list[Place]
    writes: list[Buffer]
    overwrites: list[Buffer]  # those of them whose values it does not read

    @property
    def can_fail(self) -> bool:
        """It cannot, so it is dead if nothing reads what it writes."""
        return False


class PythonCall(NamedTuple):
    """A call of a reference that has no plan. Its arrays are `Place`s."""

    function: Callable[..., Any]
    operands: list[Any]
    settings: dict[str, Any]
    results: list[Place | None]
    writes: list[Buffer]

    @property
    def can_fail(self) -> bool:
        """It can, so it runs even if nothing reads its results."""
        return True


@Dispatcher
def _array_of_number(number: Any, *, dtype: np.dtype) -> np.ndarray | Symbol:
    return number.astype(dtype) if type(number) is Symbol else np.array(number, dtype)


def _leaves(result: Any) -> list[Any]:
    return list(result) if type(result) in (tuple, list) else [result]


def _changed(dispatcher: Dispatcher, operands: Sequence[Any], result: Any) -> list[np.ndarray]:
    """The operands that a call has written to: it gives them back, or else gives nothing."""
    if result is None:
        return [x for x in operands[: dispatcher.writes] if type(x) is np.ndarray]
    roots = {id(root_of(x)) for x in _leaves(result) if type(x) is np.ndarray}
    return [x for x in operands if type(x) is np.ndarray and id(root_of(x)) in roots]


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


def _check_has_code(statement: Statement) -> None:
    """Raise now what generating its kernel would raise when it is too late."""
    function, dtypes = statement.function, statement.dtypes
    if any(x.dtype.kind == "c" for x in statement.written):
        raise Untraceable("no kernel makes complex numbers")
    for operand, dtype in zip(statement.operands, dtypes, strict=False):
        if type(operand) is Access and operand.buffer.dtype.kind == "f" and dtype.kind in "iu":
            raise Untraceable("no kernel turns floats into integers")
    if function not in (COPY, PRODUCT, *UNFUSED):
        lowering(function, dtypes[-1])


def has_hooks(node: Node) -> bool:
    """Whether backward calls the user's code at a node, or keeps its gradient."""
    return not all(isinstance(listener, Origin) for listener in node.listeners)


class Tape(Trace, Observer):
    """The statements of one call. It is an observer too, to learn which op they belong to."""

    def __init__(self, keeps_originals: bool) -> None:
        super().__init__()
        self.keeps_originals = keeps_originals  # of what comes from outside, so that the call can be undone
        self.script = Script()
        self.blocks, self.numbers = Blocks(), Numbers(self.script)
        self.values: Any = None  # which hears of the work on `Value`s (`scalars/values.py`)
        self.attentions, self.messages = Finder(self), Messages(self)
        self.first_node = next_number()
        self.outside_nodes: set[Node] = set()  # those of the tensors that the watch has found
        self.refusal: Refusal | None = None
        self.has_run_backward = False
        self.counted: dict[Buffer, bool] = {}  # fixed tensors whose writes all count, and if each is trained
        self.label = ""  # the op at work
        self.labels: dict[Buffer, str] = {}  # the op that made each buffer
        self.computed: dict[Buffer, str] = {}  # the numbers that the script passes to the program
        self.number_buffers: dict[Buffer, Varying] = {}
        self.seeds: list[tuple[Any, Buffer]] = []  # with the generator that each came from
        self.items: dict[str, np.ndarray] = {}  # the arrays that `item()` has read, by the number's name
        self.handles: dict[int, np.ndarray] = {}  # that the running plan has taken
        self._scratch: list[Buffer] | None = None  # that the running plan has allocated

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
        was_running = get_ident() in tapes
        self.stop()
        try:
            yield
        finally:
            if was_running:
                self.start()

    def refuse(self, cause: str, remedy: str = MOVE_IT_OUT) -> None:
        """Give up. The call goes on as a plain one."""
        self.refusal = self.refusal or Refusal.here(cause, remedy)
        self.attentions.withdraw()
        self.stop()

    def take_statements(self) -> list[Statement]:
        """The statements so far, led by those that set up their constants. The tape goes on with none."""
        statements, self.statements = self.blocks.opening_statements() + self.statements, []
        return statements

    def has_written(self, arrays: Iterable[np.ndarray], since: int) -> bool:
        """Whether any statement after the first `since` has changed one of these arrays."""
        watched = set(map(self.blocks.known, arrays))
        return any(not watched.isdisjoint(x.written) for x in self.statements[since:])

    # What the engine tells and asks.

    def before(self, op: Any) -> None:
        self.label = self.label if self.label.endswith(" backward") else op.name

    def after(self, op: Any, inputs: tuple, settings: dict[str, Any], outputs: tuple, node: Any) -> None:
        for parent in node.parents if node else ():
            if parent is not None and parent.number < self.first_node and parent not in self.outside_nodes:
                self.refuse("it uses a tensor that it does not name", "pass that in as an argument")
        if outputs and get_ident() in tapes:
            self.attentions.after(op, inputs, settings, outputs[0])

    def visiting(self, node: Node | None) -> None:
        """Backward has come to a node, or to its end."""
        self.has_run_backward = True
        self.label = f"{node.op.name} backward" if node and node.op else ""
        if node and has_hooks(node):
            remedy = "remove the hook, or compile only the model"
            self.refuse("backward calls a hook, or retains a gradient", remedy)
        elif node and node.op and node.number < self.first_node:
            remedy = "detach() the input, or call backward outside"
            self.refuse("backward goes on into a graph from outside", remedy)

    def varies(self, tensor: Any) -> bool:
        """Whether a tensor may hold other values in another call."""
        return current(tensor)._level is not None or self.blocks.known(tensor._data) is not None

    def truth(self, array: np.ndarray) -> bool:
        """`bool(array.all())`, which a replay checks."""
        answer = bool(array.all())
        if array.size and self.blocks.known(array):
            everything: Any = np.all(self._symbol(array))
            self.check((everything == answer).place)
        return answer

    def item(self, tensor: Any) -> Varying | None:
        """A stand-in for `tensor.item()`, if the user's own code asks. A replay reads it after its run."""
        is_number = current(tensor)._level is None and tensor._data.size == 1 and tensor.dtype.kind in "iuf"
        if not (is_number and self.varies(tensor) and is_users(sys._getframe(2))):
            return None
        array = copied(tensor._data)
        number = self.numbers.item(array.item())
        self.items[number.name] = array
        return number

    def array_of_number(self, number: Any, dtype: np.dtype) -> np.ndarray:
        """`np.array(number, dtype)`, which follows a number that varies."""
        if type(number) is not Varying or number.is_late:
            return np.array(number, dtype)
        if dtype.kind == "f":
            return _array_of_number(number, dtype=dtype)
        array = np.array(number.value, dtype)  # the script does this, since it may raise
        name = self.script.variable(self.script.call(np.array, number.name, self.script.constant(dtype)))
        self.computed[self.blocks.bind(array, buffer_for(array, OUTSIDE))] = name
        return copied(array)

    def seed(self, generator: Any, seed: np.ndarray) -> None:
        """A seed has been drawn, as one will be for each replay."""
        self.seeds.append((generator, self.blocks.bind(seed, Buffer(seed.dtype, 1, OUTSIDE))))

    def allocated(self, array: np.ndarray) -> None:
        """The pool has handed out an array."""
        if self._scratch is not None:
            self._scratch.append(self.blocks.bind(array))

    def zeroed(self, array: np.ndarray) -> None:
        """An array from the pool has been filled with zeros."""
        if self._scratch is not None and array.size:
            self.copy(array.dtype.type(0), self.blocks.view(array))

    def launch(self, compiled: Callable[..., None], tasks: int, arguments: Sequence[Any]) -> None:
        """A kernel that was written by hand is about to run."""
        if self._scratch is None:
            return self.refuse(f"{self.label} runs a kernel that is in no plan")
        with self.muted():
            recorded, arrays = record(compiled, tasks, arguments, self.handles)
        self._note_kernel(recorded, arrays)

    def launches(self, launches: Sequence[Launch], operands: Sequence[Any]) -> None:
        """Kernels that were emitted by hand are about to run. An operand that is no array holds a place."""
        for launch in launches:
            if launch.function == CHECK:
                self.check(self.blocks.view(operands[launch.words[0]]))
            else:
                self._note_kernel(
                    Rebased(launch), [x if type(x) is np.ndarray else operands[0] for x in operands]
                )

    def _note_kernel(self, recorded: Recorded | Rebased, arrays: Sequence[np.ndarray]) -> None:
        places = [self.blocks.place(array) for array in arrays]
        used = dict.fromkeys(place.buffer for place in places)
        self.opaque(KernelCall(recorded, places, [x for x in self._scratch or () if x in used], []), used)

    def call(self, dispatcher: Dispatcher, operands: Sequence[Any], settings: dict[str, Any]) -> Any:
        """Do what the dispatcher would, and note it."""
        watch = sys.getprofile()
        sys.setprofile(None)  # it would only slow down the engine's own work
        try:
            return self.messages.call(dispatcher, list(map(self._operand, operands)), pinned(settings))
        except BaseException:
            self.refuse("an op raised an error", "let the error end the call")
            raise
        finally:
            sys.setprofile(watch)

    # What formulas ask of their trace.

    def number_in(self, view: View) -> np.generic | None:
        values = None if view.buffer in self.blocks.written else self.blocks.starts.get(view.buffer)
        return values[view.offset] if values is not None and not any(view.strides) else None

    def is_steady(self, buffer: Buffer) -> bool:
        if buffer not in self.counted or buffer in self.blocks.written:
            return False
        return not (self.counted[buffer] and (state.grad_enabled or self.has_run_backward))

    def value_of(self, view: View, convert: Callable[[Any], Any]) -> Any:
        if view.buffer in self.number_buffers:
            return convert(self.number_buffers[view.buffer])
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
            self.blocks.written.add(buffer)

    # The three ways.

    def _operand(self, x: Any) -> Any:
        if type(x) is Varying and not x.is_late:
            return x
        return np.asarray(x) if isinstance(x, np.generic) else pinned(x)

    def note(self, dispatcher: Dispatcher, operands: list[Any], settings: dict[str, Any]) -> Any:
        """Run a call, and note it in the first way that works."""
        if len(self.statements) > _MOST_STATEMENTS:
            self.refuse(f"it has more than {_MOST_STATEMENTS:,} operations", "compile one step of its loop")
        arrays = [x for x in operands if type(x) is np.ndarray and x.size]
        varies = Varying in map(type, operands) or any(map(self.blocks.known, arrays))
        for way in (self._as_formula, self._as_plan, self._as_python) if varies else ():
            length = len(self.statements)
            if self.refusal is None and (result := way(dispatcher, operands, settings)) is not NotImplemented:
                return result
            self.forget_since(length)
        return self._run(dispatcher, operands, settings)

    def _run(self, dispatcher: Dispatcher, operands: Sequence[Any], settings: dict[str, Any]) -> Any:
        with self.muted():
            return _as_arrays(dispatcher(*map(plain, operands), **settings))

    def _symbol(self, operand: Any) -> Any:
        if type(operand) is Varying:
            buffer = Buffer(np.dtype(float), 1, OUTSIDE)
            self.number_buffers[buffer] = operand
            self.computed[buffer] = operand.name if type(operand.value) is float else f"float({operand.name})"
            return Symbol(self, View(buffer, 0, (), ()), weak=True)
        return Symbol(self, self.blocks.view(operand)) if type(operand) is np.ndarray else operand

    def _as_formula(self, dispatcher: Dispatcher, operands: list[Any], settings: dict[str, Any]) -> Any:
        formula = dispatcher.formula if dispatcher.planner else dispatcher.reference
        if formula is None:
            return NotImplemented
        first = len(self.statements)
        try:
            with self.muted():
                symbols = formula(*map(self._symbol, operands), **settings)
            for statement in self.statements[first:]:
                _check_has_code(statement)
        except TRACING_ERRORS:
            return NotImplemented
        if symbols is NotImplemented:
            return NotImplemented
        result = self._run(dispatcher, operands, settings)
        arrays = _leaves(result)
        for i, (symbol, array) in enumerate(zip(_leaves(symbols), arrays, strict=True)):
            if type(symbol) is Symbol and array.size and not self.blocks.known(array):
                arrays[i] = _in_order_of(array, symbol.place)
                self._hold_result(symbol.place, arrays[i])
        return type(result)(arrays) if type(result) in (tuple, list) else arrays[0]

    def _hold_result(self, view: View, array: np.ndarray) -> None:
        """From now on `array` means what the statements left in `view`."""
        blocks, buffer, root = self.blocks, view.buffer, root_of(array)
        is_new = buffer in blocks.written and buffer not in blocks.bound
        steps = zip(array.shape, view.strides, array.strides, strict=True)
        lies_alike = all(size == 1 or ours * array.itemsize == theirs for size, ours, theirs in steps)
        if is_new and lies_alike and buffer.size == root.size == array.size and buffer.dtype == array.dtype:
            blocks.bind(root, buffer, array.ctypes.data - view.offset * array.itemsize)
        else:
            blocks.bind(root)
            self.copy(view, blocks.view(array))

    def _as_plan(self, dispatcher: Dispatcher, operands: list[Any], settings: dict[str, Any]) -> Any:
        blocks, operands, first = self.blocks, pinned(operands), len(self.statements)
        if any(type(x) is np.ndarray and x.dtype.kind == "c" for x in operands):
            return NotImplemented  # such a plan leaves some of its work to NumPy, unseen
        with self.muted():
            plan = dispatcher.planner and dispatcher.plan_for(operands, settings)
        if plan is None or plan is decline:
            return NotImplemented
        for operand in operands:
            if type(operand) is np.ndarray and operand.size:
                blocks.place_of_result(operand)  # a kernel may write to a constant
        outer, self._scratch = self._scratch, [*(self._scratch or ())]
        first_constant = len(blocks.constants_used)
        try:
            result = _as_arrays(plan(*operands))
        finally:
            self._scratch = outer
            if outer is None:
                self.handles.clear()
        if result is NotImplemented or self.refusal:
            return result

        changed = [blocks.place(x).buffer for x in _changed(dispatcher, operands, result)]
        is_blind = dispatcher.overwrites and len(changed) == 1  # so no other operand is a view of it
        for statement in self.statements[first:]:
            if type(statement.detail) is KernelCall:
                statement.detail.writes.extend(changed)
                statement.detail.overwrites.extend(changed * is_blind)
        self._note_writes(changed)
        # An array that NumPy made during the plan may depend on the operands. The plan's tables outlast it.
        has_only_tables = all(root() is not None for root in blocks.constants_used[first_constant:])
        if has_only_tables and all(blocks.known(x) for x in _leaves(result) if x is not None and x.size):
            return result
        self.forget_since(first)
        del blocks.constants_used[first_constant:]
        return self._note_python_call(dispatcher, operands, settings, lambda: result)

    def _as_python(self, dispatcher: Dispatcher, operands: list[Any], settings: dict[str, Any]) -> Any:
        operands = pinned(operands)
        run = functools.partial(self._run, dispatcher, operands, settings)
        return self._note_python_call(dispatcher, operands, settings, run)

    def _note_python_call(
        self, dispatcher: Dispatcher, operands: list[Any], settings: dict[str, Any], run: Callable[[], Any]
    ) -> Any:
        blocks = self.blocks
        places = [blocks.place(x) if type(x) is np.ndarray else x for x in operands]
        read = {id(root_of(x)): y.buffer for x, y in zip(operands, places, strict=True) if type(y) is Place}
        result = run()
        changed = [read[id(root_of(x))] for x in _changed(dispatcher, operands, result)]
        call = PythonCall(dispatcher, places, settings, [], changed)
        for array in _leaves(result):
            if array is not None and type(array) is not np.ndarray:
                self.refuse(f"{self.label} gives a {type(array).__name__}")
                return result
            if array is None or not array.size or id(root_of(array)) in read:
                call.results.append(None)
            else:
                call.writes.append(blocks.known(array) or blocks.bind(root_of(array)))
                call.results.append(blocks.place(array))
        self.opaque(call, read.values())
        return result
