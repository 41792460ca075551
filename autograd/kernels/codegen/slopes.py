"""An activation's slope is computed beside its value, if the two share costly work.

Backward would otherwise read both the input and the shared part from memory, and do the rest on its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

from autograd.kernels.codegen.primitives import COSTLY
from autograd.kernels.codegen.trace import COPY, PRODUCT, UNFUSED, Buffer, Statement


class _Origin(NamedTuple):
    """What is known of the elementwise work that led to a value."""

    ready: int = -1  # the last statement of another kind that it waits for
    shares: bool = False  # since then it has copied costly work, as `without_repeats` has it do
    is_costly: bool = False  # since then it has done costly work of its own
    statement: int = -1


def done_early(statements: Sequence[Statement]) -> set[int]:
    """The statements that should stay with what they read, and not move to what reads them."""
    origins: dict[Buffer, _Origin] = {}
    early: set[int] = set()
    for i, statement in enumerate(statements):
        if statement.function in (*UNFUSED, PRODUCT) or statement.pattern:
            origins.update(dict.fromkeys(statement.written, _Origin(i)))
            continue
        read = [origins.get(x.buffer, _Origin()) for x in statement.reads]
        ready = max([x.ready for x in read], default=-1)
        early.update(x.statement for x in read if x.ready < ready and x.shares and x.is_costly)
        shares, is_costly = (any(x[field] for x in read if x.ready == ready) for field in (1, 2))
        if statement.function == COPY and is_costly:
            shares, is_costly = True, False
        origins[statement.target.buffer] = _Origin(
            ready, shares, is_costly or statement.function in COSTLY, i
        )
    return early
