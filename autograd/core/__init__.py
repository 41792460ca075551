"""The engine. Read `op.py` (what an op is), `node.py` (the graph), then `backward.py` (the chain rule)."""

from autograd.core.backward import after_backward
from autograd.core.elementwise_op import elementwise
from autograd.core.facts import Facts, Role
from autograd.core.fused import Fused
from autograd.core.op import Kind, Op, OpError
from autograd.core.tensor_base import array_of, as_tensor, share, wrap
from autograd.core.views.writes import writable

__all__ = [
    "Facts",
    "Fused",
    "Kind",
    "Op",
    "OpError",
    "Role",
    "after_backward",
    "array_of",
    "as_tensor",
    "elementwise",
    "share",
    "wrap",
    "writable",
]
