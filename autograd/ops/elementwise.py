"""The elementwise records under one name."""

# ruff: noqa: F401
from autograd.ops.arithmetic import relu, sub
from autograd.ops.transcendental import erf, exp, log, log1p, sigmoid, tanh
