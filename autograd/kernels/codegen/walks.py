"""Walks: the order in which a statement visits an array, as (count, stride) loops, outermost first.

Loops are always merged as far as they can be, so two walks visit the same places exactly if they are equal.
"""

import functools
import itertools
import operator
from collections.abc import Iterable, Sequence

Walk = tuple[tuple[int, int], ...]
Pattern = tuple[tuple[int, bool], ...]  # a reduction's loops: their counts, and whether each is reduced


def merged(loops: Iterable[tuple[int, int]]) -> Walk:
    """The fewest loops that visit the same offsets in the same order."""
    walk: list[tuple[int, int]] = []
    for count, stride in loops:
        if count == 1:
            continue
        if walk and walk[-1][1] == count * stride:
            count *= walk.pop()[0]
        walk.append((count, stride))
    return tuple(walk)


@functools.lru_cache(1024)
def boundaries(loops: Walk) -> frozenset[int]:
    """After how many elements each loop starts again."""
    return frozenset(itertools.accumulate([count for count, _ in reversed(loops)], operator.mul))


@functools.lru_cache(1024)
def common_counts(cuts: frozenset[int]) -> list[int] | None:
    """The counts of loops that start again at each of these boundaries, or None if no loops can."""
    pairs = list(itertools.pairwise(sorted(cuts | {1}, reverse=True)))
    return (
        None if any(outer % inner for outer, inner in pairs) else [outer // inner for outer, inner in pairs]
    )


def strides_along(walk: Walk, counts: Sequence[int]) -> list[int]:
    """A walk's strides in finer loops."""
    strides, loops, left, stride = [], reversed(walk), 1, 0
    for count in reversed(counts):
        if left == 1:
            left, stride = next(loops, (count, 0))
        strides.append(stride)
        left, stride = left // count, stride * count
    return strides[::-1]


@functools.lru_cache(1024)
def over_pattern(walk: Walk, pattern: Pattern) -> Walk | None:
    """A walk over a reduction's results, as one over its input that stands still along the reduced loops."""
    kept = tuple((count, 0) for count, is_reduced in pattern if not is_reduced)
    counts = common_counts(boundaries(walk) | boundaries(kept))
    if counts is None:
        return None
    fine, loops = zip(counts, strides_along(walk, counts), strict=True), []
    for count, is_reduced in pattern:
        while count > 1:
            loops.append((count, 0) if is_reduced else next(fine))
            count //= loops[-1][0]
    return merged(loops)
