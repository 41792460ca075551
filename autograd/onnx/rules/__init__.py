"""For an op's record, `rule(graph, *wires, **settings)`: the nodes that compute its outputs.

An op needs none if it has a definition in other ops, or a NumPy formula that also runs on tensors. A rule
that gives None, or too few outputs, leaves the op to those. A number among the settings may be `Varying`.
"""

from autograd.onnx.rules import elementwise, indexing, layers, reductions, regions

RULES = elementwise.RULES | indexing.RULES | layers.RULES | reductions.RULES | regions.RULES
