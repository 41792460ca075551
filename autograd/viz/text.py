"""Numbers, shapes and names as a drawing prints them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from autograd.viz.summary import Summary

DOT = "  ·  "
LONGEST_NAME = 64  # characters; a card grows to hold so many


def number(x: complex, signed: bool = False) -> str:
    """Three significant digits, or fewer if they are exact. Only zero prints as 0."""
    if isinstance(x, (complex, np.complexfloating)):
        return number(x.real, signed) + ("−" if x.imag < 0 else "+") + number(abs(x.imag)) + "i"
    if math.isnan(x):
        return "NaN"
    sign, x = "−" if x < 0 else "+" * signed, abs(x)
    if x == 0 or math.isinf(x):
        return "0" if x == 0 else sign + "inf"
    rounded = float(f"{x:.2e}")
    exact = math.isclose(rounded, x, rel_tol=2e-7)  # float32 cannot hold 0.1
    if 0.001 <= rounded < 10_000:
        digits, exponent = f"{x:.{max(0, 2 - math.floor(math.log10(rounded)))}f}", ""
    else:
        digits, power = f"{x:.2e}".split("e")
        exponent = f"e{int(power)}".replace("-", "−")
    return sign + (digits.rstrip("0").rstrip(".") if exact and "." in digits else digits) + exponent


def factor(x: float) -> str:
    """A large ratio, to two digits."""
    return f"{float(f'{x:.1e}'):,.0f}" if x < 1e6 else number(float(f"{x:.1e}"))


def shape(sizes: Sequence[int]) -> str:
    """Such as `[32×10]`."""
    return f"[{'×'.join(map(str, sizes))}]" if sizes else "scalar"


def count(n: int, noun: str, plural: str | None = None) -> str:
    """Such as `1 op` or `2,304 parameters`."""
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def listing(names: Sequence[str], most: int = 3) -> str:
    """Such as `a, b and 4 more`."""
    names = [*names[: most - 1], f"{len(names) - most + 1:,} more"] if len(names) > most else names
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def shorten(text: str, most: int = LONGEST_NAME) -> str:
    """The text, without its middle if it is too long."""
    return text if len(text) <= most else text[: most // 2] + "…" + text[-((most - 1) // 2) :]


def shared_start(sequences: Iterable[Sequence[str]]) -> list[str]:
    """The characters, or the words, that all begin with."""
    alike = itertools.takewhile(lambda items: len(set(items)) == 1, zip(*sequences, strict=False))
    return [items[0] for items in alike]


def indexed(name: str, index: Sequence[int]) -> str:
    """Such as `x[3, 0]`."""
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def elements(array: Any) -> str:
    """A small array on one line, with a semicolon between rows."""
    array = np.asarray(array)
    if array.size == 1:
        return number(array.item())
    rows = array.reshape(-1, array.shape[-1]).tolist() if array.size else []
    return "[" + "; ".join(" ".join(map(number, row)) for row in rows) + "]"


def badness(summary: Summary) -> str:
    """`NaN` if there is one, and otherwise `inf`."""
    return "NaN" if summary.nans else "inf"


def damage(summary: Summary) -> str:
    """Such as `NaN in 8 of 32, row 3`."""
    row = f", row {summary.first_bad[0]}" if summary.in_one_row else ""
    return f"{badness(summary)} in {summary.nans or summary.infs:,} of {summary.size:,}{row}"


def extent(summary: Summary) -> str:
    """Such as `−1.20 … 1.67`."""
    return f"{number(summary.low)} … {number(summary.high)}" if summary.size else "empty"


def brief(summary: Summary) -> str:
    """The elements if there are few, and otherwise the shape and the norm."""
    if summary.elements is not None and summary.size <= 6:
        return elements(summary.elements)
    return damage(summary) if summary.bad else f"{shape(summary.shape)}, norm {number(summary.norm)}"


def norm(summary: Summary) -> str:
    """The norm or, if there is none, why not."""
    return badness(summary) if summary.bad else number(summary.norm)


def join(separator: str, *parts: object) -> str:
    """The parts that are not empty, False or None."""
    return separator.join(str(part) for part in parts if part)
