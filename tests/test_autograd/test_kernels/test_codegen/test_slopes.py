"""A slope that shares costly work with its activation is computed in the forward kernel."""

import autograd as ag
import nn.functional as F
from tests.test_autograd.test_compiler.comparing import compare


def test_gelu_gets_its_slope_in_the_forward_kernel():
    def gradient(x, up, down):
        return ag.grad((F.gelu(x @ up) @ down).square().sum(), up)

    def program(compile):
        function = compile(gradient)
        for _ in range(2):
            yield function(ag.randn(12, 8), ag.randn(8, 48, requires_grad=True), ag.randn(48, 8))

    assert "matmul, gelu, ∇gelu" in compare(program).functions[0].explain()
