"""What a traced call does with `Value`s. Each thing is really done, and also noted as instructions."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from autograd.compiler.numbers import Varying, is_live, plain
from autograd.compiler.scalars import arithmetic
from autograd.compiler.scalars.backward import Pass, with_gaps
from autograd.compiler.scalars.exchange import Exchange
from autograd.compiler.scalars.registers import Registers, is_register
from autograd.core import value_backward
from autograd.core.tensor_base import TensorBase, ValueBase
from autograd.kernels.codegen.trace import Untraceable
from autograd.kernels.dispatch import TRACING_ERRORS

if TYPE_CHECKING:
    from autograd.compiler.slots import Habits
    from autograd.compiler.tape import Tape
    from autograd.compiler.tensors import Outside
    from autograd.core.effects import Effect
    from autograd.core.value_op import ValueOp

_MOST_INSTRUCTIONS = 1_000_000


def _unwatched(method: Callable[..., Any]) -> Callable[..., Any]:
    """The watch would only slow down the engine's own work."""

    @functools.wraps(method)
    def run(*args: Any) -> Any:
        watch = sys.getprofile()
        sys.setprofile(None)
        try:
            return method(*args)
        finally:
            sys.setprofile(watch)

    return run


def _number(x: Any) -> Any:
    x = x.data if isinstance(x, ValueBase) else x
    return x.value if type(x) is Varying else x


class Values:
    """The engine hands this its work on `Value`s, as it hands the tape its work on arrays."""

    def __init__(self, tape: Tape, tensors: Mapping[int, Outside], habits: Habits) -> None:
        self.tape, self.registers = tape, Registers(tape.numbers, habits)
        self.exchange = Exchange(tape, self.registers, tensors)
        self._holders: list[Any] = []  # the `Value`s from inside that may hold stand-ins

    def withdraw_stand_ins(self) -> None:
        """Give every `Value` its numbers back."""
        for value in *self._holders, *self.exchange.outside:
            value.data, value.grad = plain(value.data), plain(value.grad)
        self._holders.clear()
        self.exchange.forget()

    def looks_behind(self, path: str) -> None:
        """The user's code may walk the graph of a `Value` from outside, which no guard covers."""
        self.tape.refuse(f"it may look into the graph of {path}", "pass in its detach()")

    def number_for(self, value: Any, data: Any) -> Any:
        """What a new `Value` holds: `float(data)`, which may be a stand-in."""
        if not is_live(data):
            return float(data)
        self._holders.append(value)
        if type(data.value) is float:
            return data
        return self.tape.numbers.applied(float, (data,), data.path)

    def computed(self, function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
        """Python's `function(*operands)`, or NotImplemented if no operand is a `Value`'s number."""
        if not any(map(is_register, operands)):
            return NotImplemented
        if self.tape.refusal is None:
            try:
                return arithmetic.applied(self.registers, function, operands)
            except Untraceable as error:
                self._give_up(error)
            except (ArithmeticError, ValueError):
                self.tape.refuse("a Value's number raised an error", "let the error end the call")
                raise
        return function(*plain(operands))

    @_unwatched
    def apply(self, value_op: ValueOp, inputs: tuple[Any, ...]) -> Any:
        """An op on `Value`s and numbers."""
        try:
            result = value_op.on_numbers(inputs, [x if x is None else float(_number(x)) for x in inputs])
        except BaseException:
            self.tape.refuse("an op raised an error", "let the error end the call")
            raise

        def formula(*symbols: Any) -> list[Any]:
            return [value_op.record.reference(*with_gaps(value_op, symbols), **value_op.settings)]

        try:
            if not value_op.source:
                raise Untraceable(f"no kernel computes {value_op.record.name} of a Value")
            operands = [self._register(x) for x in inputs if x is not None]
            (register,) = self.registers.formula(value_op, formula, operands)
        except TRACING_ERRORS as error:
            self._give_up(error)
            return result
        if type(result) is bool:
            self.registers.decide(register, result)
            return result
        result.data = self.registers.stand_in(register, result.data)
        self._holders.append(result)
        if result.number:
            self.exchange.operands[result] = [*operands, register]
        if register > _MOST_INSTRUCTIONS:
            self.tape.refuse(
                f"it has more than {_MOST_INSTRUCTIONS:,} operations", "compile one step of its loop"
            )
        return result

    @_unwatched
    def backpropagate(
        self, seeds: dict[Any, Any], create_graph: bool, targets: Collection[Any] | None, since: int
    ) -> dict[Any, Any]:
        """A backward pass."""
        results, ends = value_backward.reached_from(seeds, since)
        try:
            if create_graph:
                raise Untraceable("it takes a higher derivative through Values")
            if any(value.listeners for value in (*results, *ends)):
                raise Untraceable("backward goes through a Value that is being watched")
            if not all(value in self.exchange.operands for value in results):
                raise Untraceable("backward goes on into a graph from outside")
            symbolic = Pass(self.registers, seeds)
            for value in results:
                symbolic.send(value, self.exchange.operands[value])
            for value in ends:
                self._register(value)
        except TRACING_ERRORS as error:
            self._give_up(error)
            self.withdraw_stand_ins()
            return value_backward.backpropagate(seeds, create_graph, targets, since)

        wanted = [value for value in (*results, *ends) if targets is None or value in targets]
        with self.tape.muted():
            numbers = value_backward.backpropagate(seeds, False, set(wanted), since)
        found = {x: self.registers.stand_in(symbolic.gradient(x), numbers[x]) for x in wanted}
        self.exchange.passed.update(dict.fromkeys(ends))
        self._holders += ends
        if targets is not None:
            return found
        for value in results:
            value.grad = found[value]
        for value in ends:
            value.grad = found[value] if value.grad is None else value.grad + found[value]
        return {}

    @_unwatched
    def change(self, effect: Effect, inputs: Sequence[Any], settings: dict[str, Any]) -> None:
        """An effect whose first input is a `Value`, such as an optimizer's update."""
        given = [x for x in inputs if x is not None]
        written = [x for x in inputs[: effect.writes] if x is not None]

        def formula(*symbols: Any) -> list[Any]:
            rest = iter(symbols)
            new = effect.formula(*[x if x is None else next(rest) for x in inputs], **settings)
            return [y for x, y in zip(inputs, new, strict=False) if x is not None]

        try:
            key = effect, repr(settings), *[x is None for x in inputs]
            new = self.registers.formula(key, formula, [*map(self._register, given)], given)
        except TRACING_ERRORS as error:
            self._give_up(error)
        value = inputs[0]
        value.data = plain(value.data)
        with self.tape.muted():
            effect.apply(value, *[_number(x) for x in inputs[1:]], **settings)
        if self.tape.refusal is None:
            value.data = self.registers.stand_in(new[0], value.data)
            self._holders.append(value)
            for tensor, register in zip(written[1:], new[1:], strict=True):
                self.exchange.write_tensor(tensor, register)

    def _register(self, x: Any) -> int:
        if isinstance(x, TensorBase):
            return self.exchange.read_tensor(x)
        if not isinstance(x, ValueBase):
            return self.registers.of(x)
        if 0 < x.number < self.tape.first_node and x not in self.exchange.outside:
            raise Untraceable("it uses a Value that it does not name")
        return self.registers.of(x.data)

    def _give_up(self, error: Exception) -> None:
        self.tape.refuse(str(error), "do that outside of the compiled function, or use tensors throughout")
