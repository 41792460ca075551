"""A program holds only for tensors that are as distinct as those of its trace."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from numpy.lib.array_utils import byte_bounds

from autograd.compiler.script import Script
from autograd.compiler.tensors import Outside


def overlap(written: Sequence[Any], others: Sequence[Any]) -> bool:
    """Whether a tensor that is written shares memory with any other."""
    memories = {x._memory for x in written}
    if any(x._view is not None and x._memory in memories for x in others):  # its array may be a copy
        return True
    spans = [(*byte_bounds(x._data), True) for x in written if x._data.size]
    spans += [(*byte_bounds(x._data), False) for x in others if x._data.size]
    end_of_any = end_of_written = 0
    for start, end, is_written in sorted(spans):
        if start < (end_of_any if is_written else end_of_written):
            return True
        end_of_any, end_of_written = max(end_of_any, end), max(end_of_written, end * is_written)
    return False


def require_distinct(script: Script, varying: Sequence[str], fixed: set[int], what: str) -> None:
    """Guard that no object that varies is another of them, or is one of those with the `fixed` ids."""
    if len(varying) > 4:
        ids = ", ".join(f"id({x})" for x in varying)
        tests = [f"len({{{ids}}} - {script.constant(fixed)}) == {len(varying)}"]
    else:
        tests = [f"{x} is not {y}" for x, y in itertools.combinations(varying, 2)]
        tests += [f"id({x}) not in {script.constant(fixed)}" for x in varying if fixed]
    if tests:
        script.require(" and ".join(tests), f"no two of those {what} are one")


def require_apart(script: Script, tensors: Sequence[Outside]) -> None:
    """Guard that nothing that is written shares its memory. A quick test usually spares the exact one."""
    varying, fixed = [x for x in tensors if x.varies], [x for x in tensors if not x.varies]
    written = [x for x in tensors if x.is_written]
    if not (varying and written):
        return

    def any_exported(some: Sequence[Outside]) -> str:
        """Memory that NumPy has seen can turn up under another name."""
        return f"({' or '.join(f'{x.name}._memory.exported' for x in some)})"

    if any(x.varies for x in written):
        memories = ", ".join(f"{x.name}._memory" for x in varying)
        others = script.constant({x.tensor._memory for x in fixed})
        quick = f"len({{{memories}}} - {others}) == {len(varying)} and not {any_exported(varying)}"
    else:
        others = script.constant({x.tensor._memory for x in written})
        quick = " and ".join(f"{x.name}._memory not in {others}" for x in varying)
        quick += f" and not ({any_exported(varying)} and {any_exported(written)})"
    groups = [", ".join(x.name for x in tensors if x.is_written is flag) for flag in (True, False)]
    exact = script.call(overlap, *[f"[{names}]" for names in groups])
    script.require(f"({quick}) or not {exact}", "nothing that is written shares its memory")
