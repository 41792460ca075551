"""A reduction under way in a kernel, with a result for each lane."""

import numpy as np
from llvmlite import ir

from autograd.kernels.codegen import primitives
from autograd.kernels.codegen.nests import Step
from autograd.kernels.vectors.emit import emit_first_lanes, emit_shuffle
from autograd.kernels.vectors.lanes import BOOL, Lanes, element_type, select
from autograd.kernels.vectors.words import Variable, Word

_BATCH = 16  # terms that are added up in their own dtype before they join a wider sum


class Total:
    """The reduction that `step` names, of terms of a dtype that may be narrower than its own."""

    def __init__(self, builder: ir.IRBuilder, step: Step, terms: np.dtype, width: int) -> None:
        zeros = Lanes(builder, ir.VectorType(element_type(terms), width)(None), terms)
        self.start = zeros.like(primitives.identity(step.function, terms))
        self.combine, self.dtype = primitives.lowering(step.function, terms), step.dtype
        self.recent, self.earlier = Variable(self.start), Variable(self.start.to(step.dtype))
        self.count = Variable(Word(builder, 0))
        # A maximum that looks out for NaN at each step would wait for the last one three times as long.
        self.beats = {"maximum": Lanes.__gt__, "minimum": Lanes.__lt__}.get(step.function)

    def add(self, x: Lanes, lanes: ir.Value | None) -> None:
        """Take in one term in each of the first `lanes`, or in all."""
        builder, recent = x.builder, self.recent.now
        if lanes is not None:
            x = select(Lanes(builder, emit_first_lanes(builder, lanes, x.count), BOOL), x, self.start)
        if self.beats:
            self.earlier.now = select(x != x, x, self.earlier.now)
        self.recent.now = select(self.beats(x, recent), x, recent) if self.beats else self.combine(recent, x)
        if x.dtype != self.dtype:
            self.count.now += 1
            with builder.if_then((self.count.now % _BATCH).equals(0), likely=False):
                self.earlier.now, self.recent.now = self.result(False), self.start

    def result(self, across_lanes: bool) -> Lanes:
        """The result so far, in each lane or of all together."""
        x = self.recent.now
        if self.beats or x.dtype != self.dtype:
            x = self.combine(self.earlier.now, x.to(self.dtype))
        while across_lanes and (half := x.count // 2):
            halves = (emit_shuffle(x.builder, x.value, x.value, range(i, i + half)) for i in (0, half))
            x = self.combine(*map(x.holding, halves))
        return x
