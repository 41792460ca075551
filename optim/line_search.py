"""A search along a line for a step that meets the strong Wolfe conditions (Nocedal and Wright, chapter 3)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

DECREASE, CURVATURE = 1e-4, 0.9  # the constants of the two conditions


class Point(NamedTuple):
    """The loss, its slope along the line and its gradient, at `t` times the direction from the start."""

    t: float
    loss: float
    slope: float
    gradient: np.ndarray


def cubic_minimum(a: Point, b: Point, lowest: float, highest: float) -> float:
    """Where, within bounds, the cubic with the losses and slopes of two points is least. Else the middle."""
    a, b = sorted((a, b), key=lambda point: point.t)
    try:
        d1 = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.t - b.t)
        d2 = math.sqrt(d1 * d1 - a.slope * b.slope)
        t = b.t - (b.t - a.t) * (b.slope + d2 - d1) / (b.slope - a.slope + 2 * d2)
    except (ValueError, ZeroDivisionError):
        t = math.nan
    return min(max(t, lowest), highest) if math.isfinite(t) else (lowest + highest) / 2


def strong_wolfe(
    probe: Callable[[float], Point], start: Point, t: float, shortest: float, budget: int
) -> Point:
    """A point where the loss has fallen enough and the slope has flattened, or else the best that was seen.

    It probes `t` first and up to `budget` more points, and gives up on an interval below `shortest`.
    """

    def fell(point: Point) -> bool:  # false for a NaN, which thus counts as a step too far
        return point.loss <= start.loss + DECREASE * point.t * start.slope

    def flat(point: Point) -> bool:
        return abs(point.slope) <= -CURVATURE * start.slope

    def by_loss(a: Point, b: Point) -> tuple[Point, Point]:
        return (b, a) if b.loss < a.loss else (a, b)

    # Lengthen the step until a minimum must lie between the last two points.
    previous, new, used = start, probe(t), 0
    while fell(new) and not (used > 1 and new.loss >= previous.loss):
        if flat(new) or used >= budget:
            return new
        if new.slope >= 0:
            break
        t = cubic_minimum(previous, new, new.t + 0.01 * (new.t - previous.t), 10 * new.t)
        previous, new, used = new, probe(t), used + 1

    # Narrow that interval, keeping the best point so far at one end.
    (best, other), crept = by_loss(previous, new), False
    for _ in range(used, budget):
        left, right = sorted((best.t, other.t))
        if right - left < shortest:
            break
        t, margin = cubic_minimum(best, other, left, right), 0.1 * (right - left)
        near_an_end = min(t - left, right - t) < margin
        if near_an_end and (crept or not left < t < right):
            t, crept = min(max(t, left + margin), right - margin), False
        else:
            crept = near_an_end
        new = probe(t)
        if not fell(new) or new.loss >= best.loss:
            best, other = by_loss(best, new)
        elif flat(new):
            return new
        else:
            best, other = new, best if new.slope * (other.t - best.t) >= 0 else other
    return best
