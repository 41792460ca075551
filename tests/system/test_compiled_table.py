"""Every sample of the op table, compiled. That makes thousands of kernels, which takes minutes."""

from tests.test_autograd.table.running import for_samples
from tests.test_autograd.test_compiler.test_table import with_backward_from_outside, with_backward_inside

test_with_backward_inside = for_samples(lambda sample: sample.slots)(with_backward_inside)
test_with_backward_from_outside = for_samples(lambda sample: sample.varied and not sample.large)(
    with_backward_from_outside
)
