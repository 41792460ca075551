"""Large results of small operands, such as the differences of all pairs, are computed where they are used.

That takes a few instructions, where storing them would take a trip to memory for each reader.
"""

import collections
import math
from collections.abc import Sequence

from autograd.kernels.codegen.primitives import COSTLY
from autograd.kernels.codegen.trace import PRODUCT, UNFUSED, Access, Buffer, Statement

_MOST_STEPS = 4
_WORTH_SAVING = 4096  # elements
_SMALLER_BY = 8


def _is_small(access: Access, size: int) -> bool:
    return _SMALLER_BY * math.prod([count for count, stride in access.walk if stride]) <= size


def recomputed(statements: Sequence[Statement]) -> list[Statement]:
    """The statements, with a copy of each cheap one before each of its readers. The originals may be dead."""
    recipes: dict[Buffer, list[Statement]] = {}
    users: dict[Buffer, list[Buffer]] = collections.defaultdict(list)  # the recipes that read each buffer
    result: list[Statement] = []

    def again(access: Access) -> Access:
        fresh: dict[Buffer, Buffer] = {}
        for step in recipes[access.buffer]:
            operands = [
                x._replace(buffer=fresh.get(x.buffer, x.buffer)) if type(x) is Access else x
                for x in step.operands
            ]
            old = step.target.buffer
            fresh[old] = Buffer(old.dtype, old.size)
            result.append(
                step._replace(target=step.target._replace(buffer=fresh[old]), operands=tuple(operands))
            )
        return result[-1].target

    for statement in statements:
        is_fusable = statement.size >= _WORTH_SAVING and statement.function not in (*UNFUSED, PRODUCT)
        known = [
            x
            for x in statement.reads
            if is_fusable and x.buffer in recipes and recipes[x.buffer][-1].target == x
        ]
        steps = [*{id(step): step for x in known for step in recipes[x.buffer]}.values(), statement]
        copies = {x: again(x) for x in dict.fromkeys(known)}
        operands = tuple([copies.get(x, x) if type(x) is Access else x for x in statement.operands])
        result.append(statement._replace(operands=operands) if copies else statement)

        for buffer in statement.written:
            for stale in buffer, *users.pop(buffer, ()):
                recipes.pop(stale, None)
        target = statement.target.buffer
        is_cheap = (
            is_fusable
            and not statement.pattern
            and statement.function not in COSTLY
            and len(steps) <= _MOST_STEPS
        )
        is_new = (
            target.slot is None
            and target.size == statement.size
            and all(x.buffer is not target for x in statement.reads)
        )
        if is_cheap and is_new and all(x in known or _is_small(x, statement.size) for x in statement.reads):
            recipes[target] = steps
            for access in [x for step in steps for x in step.reads]:
                users[access.buffer].append(target)
    return result
