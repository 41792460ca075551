"""Numbers and constants that change with the free sizes, as the graph can compute them."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from autograd.core.dtypes import float64, int64
from autograd.onnx.graph import Frozen, Graph, Number, Varying, Wire, across
from autograd.onnx.watching import COMPARISONS

_MOST_FACTORS = 8  # among which products are sought
_OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}


class SizedGraph(Graph):
    """A graph that knows its free sizes: those of its tensors, and what the user's code made of them."""

    def __init__(self, opset: int, taken: Sequence[str]) -> None:
        super().__init__(opset, taken)
        self.known: dict[Varying, Wire] = {}
        self.fractions: dict[Varying, Wire] = {}

    def notice(self, wire: Wire) -> None:
        """Remember where the sizes of a traced tensor can be had."""
        for dim, size in enumerate(wire.shape):
            if isinstance(size, Varying) and size not in self.known:
                self.known[size] = wire.length(dim)

    def learn(self, size: Number, wire: Wire, complaint: str) -> None:
        """Note a size that may bend where no probe has looked, as that of `x[:5000]` does.

        If it has looked fixed, or just like another, the graph may already count on that. So it checks.
        """
        if isinstance(size, Varying) and size not in self.known:
            self.known[size] = wire
        elif (expected := self.number(size)).name != wire.name:
            self.require(self("Equal", wire, expected), complaint)

    def number(self, number: Number) -> Wire:
        """An integer, as a scalar."""
        if not isinstance(number, Varying):
            return self.constant(number, int64)
        if not all(isinstance(value, int | np.integer) for value in number.values):
            number.__index__()
        if number in self.known:
            return self.known[number]
        for values, factors in self._terms():
            low, high = values.index(min(values)), values.index(max(values))
            slope = Fraction(int(number.values[high] - number.values[low]), values[high] - values[low] or 1)
            offset = number.values[low] - slope * values[low]
            is_whole = (
                slope.denominator == 1 or not offset
            )  # else it could be a rounded quotient, seen by luck
            if is_whole and all(slope * x + offset == y for x, y in zip(values, number.values, strict=True)):
                return self._product(factors) * slope.numerator / slope.denominator + int(offset)
        for (a, x), (b, y) in itertools.permutations(self.known.items(), 2):
            for combine in operator.add, operator.sub:
                if tuple(map(combine, a.values, b.values)) == number.values:
                    return combine(x, y)
        raise Frozen(
            f"it uses a number that changes with a free size by no rule that is known (it was {number})"
        )

    def numbers(self, numbers: Sequence[Number | Wire]) -> Wire:
        """Integers, as a vector."""
        if not any(isinstance(x, Varying | Wire) for x in numbers):
            return self.constant(numbers, int64)
        parts = [
            self.along("Unsqueeze", x if isinstance(x, Wire) else self.number(x), [0])
            if isinstance(x, Varying | Wire)
            else self.numbers([x])
            for x in numbers
        ]
        return self("Concat", *parts, axis=0)

    def real(self, number: Any, dtype: np.dtype) -> Wire:
        """Any number, as a scalar of a dtype."""
        if not isinstance(number, Varying):
            return self.constant(number, dtype)
        wanted = np.array(number.values, float64)

        def fits(values: Any) -> bool:
            return dtype.kind == "f" and np.allclose(values, wanted, 4 * np.finfo(dtype).eps, 0)

        for size, wire in (self.known | self.fractions).items():
            if fits(size.values):
                return wire.to(dtype)
        if dtype.kind != "b" and np.isfinite(wanted).all() and (wanted == np.rint(wanted)).all():
            return self.number(Varying(tuple(map(int, wanted)))).to(dtype)
        for (values, factors), power in itertools.product(self._terms(), (1, -1, 0.5, -0.5, 0)):
            with np.errstate(all="ignore"):
                shaped = np.array(values, float64) ** power if power else np.log(values)
                factor = wanted[0] / shaped[0]
                if fits(factor * shaped):
                    base = self._product(factors).to(float64)
                    return ((self("Pow", base, power) if power else self("Log", base)) * float(factor)).to(
                        dtype
                    )
        raise Frozen(
            f"it uses a number that changes with a free size by no rule that is known (it was {number})"
        )

    def pattern(self, arrays: Sequence[np.ndarray]) -> Wire:
        """A constant made anew for each size, as by `full`, `arange`, `linspace`, `tri` or `eye`."""
        dtype, ndim = arrays[0].dtype, arrays[0].ndim
        if any((x.dtype, x.ndim) != (dtype, ndim) for x in arrays):
            raise Frozen("it uses a constant whose dtype or rank changes with a free size")
        shape, filled = (
            [across(sizes) for sizes in zip(*[x.shape for x in arrays], strict=True)],
            [x for x in arrays if x.size],
        )
        if all(np.array_equal(x, np.broadcast_to(x.flat[0], x.shape), equal_nan=True) for x in filled):
            firsts = [x.flat[0].item() if x.size else None for x in arrays]
            value = across([x for x in firsts if x is not None] or [0])
            if not isinstance(value, Varying) or None not in firsts:
                return self("Expand", self.real(value, dtype), self.numbers(shape))
        found = self._ramp(arrays, shape) if ndim == 1 and dtype.kind != "b" else None
        found = found or (self._band(arrays, shape) if ndim == 2 else None)
        if found is None:
            raise Frozen(
                "it uses a constant that differs from call to call, or with a free size. Compute that with "
                "ops from arange, zeros or ones, or pass it in as an input"
            )
        return found.to(dtype)

    def _ramp(self, arrays: Sequence[np.ndarray], shape: list[Number]) -> Wire | None:
        longest, dtype = max(arrays, key=len).astype(float64), arrays[0].dtype
        if not all(map(len, arrays)) or len(longest) < 3:
            return None
        places = self.positions(self.number(shape[0]))
        slope, slack = (longest[-1] - longest[0]) / (len(longest) - 1), 1e-6 * (dtype.kind == "f")

        def follows(rule: Any) -> bool:
            return all(np.allclose(x, rule(x), 0, slack * np.abs(x).max()) for x in arrays)

        start = self.real(across([x[0].item() for x in arrays]), dtype).to(float64)
        if follows(lambda x: x[0] + slope * np.arange(len(x))):
            return start + places.to(float64) * float(slope)
        if follows(lambda x: np.linspace(float(x[0]), longest[-1], len(x))):
            gaps = self("Max", self.number(shape[0]).to(float64) - 1, 1)
            return start + places.to(float64) * (float(longest[-1]) - start) / gaps
        return None

    def _band(self, arrays: Sequence[np.ndarray], shape: list[Number]) -> Wire | None:
        """Matrices that have one number above the diagonal, one on it, and one below."""
        largest = max(arrays, key=lambda x: min(x.shape))
        if min(largest.shape) < 3:
            return None
        above, on, below = largest[0, 1], largest[0, 0], largest[1, 0]
        for x in arrays:
            rows, columns = np.arange(len(x))[:, None], np.arange(x.shape[1])
            if not np.array_equal(x, np.where(columns > rows, above, np.where(columns < rows, below, on))):
                return None
        down, right = (
            self.along("Unsqueeze", self.positions(self.number(shape[0])), [1]),
            self.positions(self.number(shape[1])),
        )
        above, on, below = np.array([above, on, below], np.result_type(largest.dtype, np.int32))
        return self("Where", right > down, above, self("Where", right < down, below, on))

    def calculate(self, function: Any, operands: Sequence[Wire], is_integer: bool) -> Wire:
        """What Python's operator or function gives for scalars."""
        if function in (operator.add, operator.sub, operator.mul, operator.neg) and is_integer:
            return function(*operands)
        x, y = operands[0].to(float64), operands[-1].to(float64)
        rules = {
            operator.floordiv: lambda: self("Floor", x / y),
            operator.mod: lambda: x - self("Floor", x / y) * y,
            operator.pow: lambda: self("Round", self("Pow", x, y)) if is_integer else self("Pow", x, y),
            math.floor: lambda: self("Floor", x),
            math.ceil: lambda: self("Ceil", x),
            math.trunc: lambda: x,
            round: lambda: self("Round", x),
            abs: lambda: self("Abs", x),
            operator.neg: lambda: -x,
        }
        return (rules[function]() if function in rules else function(x, y)).to(
            int64 if is_integer else float64
        )

    def compare(self, function: Any, x: Wire, y: Wire, outcome: bool, line: str, shown: Sequence[str]) -> str:
        """Require that a comparison comes out as it did. Gives the condition in words."""
        sign = COMPARISONS[function] if outcome else _OPPOSITES[COMPARISONS[function]]
        x, y = (x, y) if x.dtype == y.dtype else (x.to(float64), y.to(float64))
        holds = {"<": x < y, ">": x > y, "==": self("Equal", x, y)}
        condition = f"{shown[0]} {sign} {shown[1]}, as at {line}"
        self.require(
            holds[sign] if sign in holds else ~holds[_OPPOSITES[sign]], f"this model needs {condition}"
        )
        return condition

    def _terms(self) -> Iterator[tuple[list[int], tuple[Varying, ...]]]:
        """The known sizes and their products, simplest first."""
        for count in 1, 2, 3:
            sizes = list(self.known)[: None if count == 1 else _MOST_FACTORS]
            for factors in itertools.combinations_with_replacement(sizes, count):
                yield [math.prod(row) for row in zip(*[x.values for x in factors], strict=True)], factors

    def _product(self, factors: Sequence[Varying]) -> Wire:
        return math.prod([self.known[x] for x in factors[1:]], start=self.known[factors[0]])  # type: ignore[call-overload, no-any-return]
