"""Gradient clipping, penalties and flat vectors of parameters; in `rnn`, sequences of unequal length."""

from nn.utils import rnn
from nn.utils.parameters import (
    clip_grad_norm_,
    clip_grad_value_,
    l1_penalty,
    l2_penalty,
    parameters_to_vector,
    vector_to_parameters,
)

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "l1_penalty",
    "l2_penalty",
    "parameters_to_vector",
    "rnn",
    "vector_to_parameters",
]
