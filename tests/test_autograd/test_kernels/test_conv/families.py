"""Each algorithm with the convolutions that it suits, and the means to make it win."""

from unittest import mock

import numpy as np
from hypothesis import strategies as st

from autograd.kernels.conv import dispatch
from autograd.kernels.conv.direct import Direct, DirectWeightGrad
from autograd.kernels.conv.narrow import (
    GroupsInLanes,
    PixelsInLanes,
    PixelsInLanesWeightGrad,
    RowsInLanes,
    RowsInLanesWeightGrad,
    TapsInLanes,
    WindowInLanes,
)
from autograd.kernels.conv.winograd import plans
from autograd.kernels.conv.winograd.folding import Folded, FoldedWeightGrad
from autograd.kernels.conv.winograd.plans import Winograd, WinogradWeightGrad
from autograd.kernels.conv.winograd.schedules import schedules
from autograd.kernels.conv.winograd.steady import SteadyWinograd
from autograd.kernels.geometry import ConvGeometry
from autograd.kernels.vectors.simd import lane_count

SAME = ConvGeometry(padding=((1, 1), (1, 1)))
FEW = st.integers(1, lane_count(np.float32) // 2)
IMAGE_ORDERS = st.sampled_from([(0, 2, 3, 1), (0, 1, 2, 3)]) | st.permutations(range(4))
WEIGHT_ORDERS = st.sampled_from([(2, 3, 1, 0), (0, 1, 2, 3), (0, 2, 3, 1)]) | st.permutations(range(4))


def pairs(least, most):
    return st.tuples(st.integers(least, most), st.integers(least, most))


@st.composite
def cases(draw, channels, kernel=None, stride=None, dilation=None, groups=None, width=None):
    """The shapes of x and the weight, and a geometry. The result's size is drawn, and the input's follows."""
    (inputs, outputs), groups = draw(channels), draw(st.just(1) if groups is None else groups)
    kernel, stride, dilation = (
        draw(pairs(1, 4) if given is None else given) for given in (kernel, stride, dilation)
    )
    results = draw(st.integers(1, 11)), draw(st.integers(1, 11) if width is None else width)
    size, padding = [], []
    for axis in 0, 1:
        padded = (results[axis] - 1) * stride[axis] + (kernel[axis] - 1) * dilation[axis] + 1
        padded += draw(st.integers(0, stride[axis] - 1))
        before = draw(st.integers(-1, min(3, padded - 1)))
        padding.append((before, draw(st.integers(-1, min(3, padded - 1 - before)))))
        size.append(padded - sum(padding[axis]))
    x_shape = draw(st.integers(1, 3)), groups * inputs, *size
    return (
        x_shape,
        (groups * outputs, inputs, *kernel),
        ConvGeometry(stride, tuple(padding), dilation, groups),
    )


def narrow(**options):
    return cases(st.tuples(st.integers(2, 9), FEW), **options)


ONES, SQUARES = st.just((1, 1)), st.sampled_from([(1, 1), (2, 2), (3, 3)])
FAMILIES = {
    "direct": (Direct, DirectWeightGrad, cases(pairs(1, 70))),
    "grouped": (Direct, DirectWeightGrad, cases(pairs(1, 20), groups=st.integers(2, 4))),
    "small groups": (
        Direct,
        GroupsInLanes,
        cases(st.tuples(st.integers(1, 5), FEW), groups=st.integers(2, 12)),
    ),
    "thin phases": (Direct, DirectWeightGrad, cases(pairs(1, 3), pairs(4, 9), pairs(2, 4), ONES)),
    "depthwise": (Direct, DirectWeightGrad, cases(ONES, groups=st.integers(2, 90))),
    "taps in lanes": (TapsInLanes, WindowInLanes, narrow()),
    "pixels in lanes": (
        PixelsInLanes,
        PixelsInLanesWeightGrad,
        narrow(dilation=ONES, width=st.sampled_from([2, 6, 12])),
    ),
    "rows in lanes": (
        RowsInLanes,
        RowsInLanesWeightGrad,
        cases(ONES, stride=st.tuples(st.integers(1, 3), st.just(1)), groups=FEW),
    ),
    "winograd": (Winograd, WinogradWeightGrad, cases(pairs(1, 90), st.just((3, 3)), ONES, ONES)),
    "other filterings": (Winograd, WinogradWeightGrad, cases(pairs(1, 40), pairs(2, 5), ONES, SQUARES)),
    "steady winograd": (
        SteadyWinograd,
        WinogradWeightGrad,
        cases(st.tuples(st.integers(1, 90), st.sampled_from([16, 48, 80])), pairs(3, 5), ONES, SQUARES),
    ),
    "folded": (Folded, FoldedWeightGrad, cases(pairs(1, 20), pairs(5, 8), SQUARES, ONES)),
}


def forcing(forward, weight_grad, rng, used):
    """Patches that make two algorithms win wherever they apply, and Winograd take any of its schedules."""

    def free(algorithm):
        class Free(algorithm):
            def __init__(self, problem):
                super().__init__(problem)
                self.cycles = -1
                used.add(algorithm)

        return Free

    def any_schedule(product, threads):
        options = sorted(schedules(product, threads))
        return rng.random(), options[rng.integers(len(options))]

    lists = {"FORWARD": (Direct, free(forward)), "WEIGHT_GRAD": (DirectWeightGrad, free(weight_grad))}
    return mock.patch.multiple(dispatch, **lists), mock.patch.object(plans, "choose_schedule", any_schedule)
