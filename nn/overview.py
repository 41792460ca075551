"""A table of a model's layers, with their output shapes and parameter counts."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any, NamedTuple

import autograd as ag
from nn.module import Module


class Row(NamedTuple):
    """One module of a summary. `output` is None if it was not called."""

    name: str
    layer: str
    output: Any
    parameters: int


@dataclasses.dataclass(frozen=True, repr=False)
class Summary:
    """What `summary` found. It prints as a table."""

    rows: list[Row]
    parameters: int
    trainable: int
    bytes: int

    def __repr__(self) -> str:
        table = [("name", "layer", "output", "parameters")]
        table += [(name, layer, str(output or ""), f"{count:,}") for name, layer, output, count in self.rows]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join([*map(str.ljust, row[:3], widths), row[3].rjust(widths[3])]) for row in table]
        total = f"{self.parameters:,} parameters, {self.trainable:,} trainable, {self.bytes / 1e6:.2f} MB"
        rule = "-" * len(lines[0])
        return "\n".join([lines[0], rule, *lines[1:], rule, total])


def summary(model: Module, *inputs: Any, depth: int | None = None) -> Summary:
    """List the layers of a model, down to `depth` levels, and leave the model as it was.

    Each input is an example, or the shape of one with its batch dimension: `summary(model, (1, 3, 32, 32))`.
    With no inputs the model is not run, and there are no output shapes.
    """
    if depth is not None and depth < 1:
        raise ValueError(f"summary: depth must be 1 or more, not {depth}")
    outputs = _output_shapes(model, inputs) if inputs else {}
    rows: list[Row] = []
    counted: set[int] = set()  # a shared parameter counts where it is met first
    for name, module in model.named_modules():
        level = name.count(".") + 1 if name else 0
        if rows and name.startswith(f"{rows[-1].name}.") and depth is not None and level > depth:
            continue
        is_last = next(module.children(), None) is None or (depth is not None and level >= depth)
        own = [parameter for parameter in module.parameters(is_last) if id(parameter) not in counted]
        counted.update(map(id, own))
        if is_last or own:
            rows.append(Row(name, type(module).__name__, outputs.get(id(module)), _count(own)))
    parameters = list(model.parameters())
    size = sum(parameter.numel() * parameter.dtype.itemsize for parameter in parameters)
    return Summary(rows, _count(parameters), _count([p for p in parameters if p.requires_grad]), size)


def _count(parameters: list[Any]) -> int:
    return sum(parameter.numel() for parameter in parameters)


def _output_shapes(model: Module, inputs: tuple) -> dict[int, Any]:
    dtype = next((parameter.dtype for parameter in model.parameters()), None)
    examples = [ag.zeros(item, dtype=dtype) if _is_shape(item) else item for item in inputs]
    shapes: dict[int, Any] = {}

    def note(module: Module, args: tuple, output: Any) -> None:
        shapes[id(module)] = _shape_of(output)

    with contextlib.ExitStack() as undo, ag.no_grad():
        for module in model.modules():
            undo.enter_context(module.register_forward_hook(note))
            undo.callback(setattr, module, "training", module.training)
            module.training = False
        model(*examples)
    return shapes


def _is_shape(item: Any) -> bool:
    return isinstance(item, (tuple, list)) and all(isinstance(size, int) for size in item)


def _shape_of(output: Any) -> Any:
    if isinstance(output, (tuple, list)):
        return [_shape_of(item) for item in output]
    return tuple(output.shape) if hasattr(output, "shape") else None
