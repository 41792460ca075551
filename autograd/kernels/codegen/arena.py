"""One block of memory for all the results that outlive their kernel but not the call."""

from collections.abc import Mapping
from typing import TypeVar

_Key = TypeVar("_Key")
_LINE = 64


def lay_out(lives: Mapping[_Key, tuple[int, int, int]]) -> tuple[dict[_Key, int], int]:
    """For (first step, last step, bytes) of each, offsets at which none meets another, and the total size.

    Each takes the lowest gap that is free when it starts, which is likely to be still in the cache.
    """
    offsets: dict[_Key, int] = {}
    taken: list[tuple[int, int, int]] = []  # start, end, last step
    total = 0
    for key, (first, last, size) in sorted(lives.items(), key=lambda item: (item[1][0], -item[1][1])):
        taken = [block for block in taken if block[2] >= first]
        size, start, place = -(-size // _LINE) * _LINE, 0, 0
        while place < len(taken) and taken[place][0] - start < size:
            start, place = taken[place][1], place + 1
        taken.insert(place, (start, start + size, last))
        offsets[key], total = start, max(total, start + size)
    return offsets, total
