"""Export to ONNX, with PyTorch's arguments. docs/onnx.md describes it.

`tracing` records one call, `probing` repeats that at other sizes, and `translation` reads those traces side
by side, turning each op into nodes by its entry in `rules`.
"""

from __future__ import annotations

import contextlib
import contextvars
import enum
import importlib.util
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any

from autograd.core.modes import no_grad
from autograd.onnx.arguments import Call, Dim
from autograd.onnx.errors import ExportError, ExportWarning

if TYPE_CHECKING:
    from autograd.onnx.program import ONNXProgram

__all__ = ["Dim", "ExportError", "ExportWarning", "TrainingMode", "export", "is_in_onnx_export"]

_HINTS = {
    "artifacts_dir",
    "do_constant_folding",
    "dynamo",
    "external_data",
    "fallback",
    "optimize",
    "report",
    "verbose",
}
_is_exporting = contextvars.ContextVar("is_exporting", default=False)


class TrainingMode(enum.Enum):
    """The mode in which a module is exported."""

    EVAL, PRESERVE, TRAINING = range(3)


def is_in_onnx_export() -> bool:
    """Whether the running code is being exported."""
    return _is_exporting.get()


def export(
    model: Any,
    args: Any = (),
    f: str | os.PathLike[str] | IO[bytes] | None = None,
    *,
    kwargs: dict[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None,
    dynamic_shapes: Any = None,
    opset_version: int | None = None,
    training: TrainingMode = TrainingMode.EVAL,
    export_params: bool = True,
    keep_initializers_as_inputs: bool | None = False,
    verify: bool = False,
    **hints: Any,
) -> ONNXProgram:
    """Write what `model(*args, **kwargs)` computes as an ONNX model, to `f` if that is given.

    The tensors among the arguments are its inputs. Their sizes are fixed, except those in `dynamic_axes`
    (`{"x": {0: "batch"}}`, by the names of inputs) or `dynamic_shapes` (the same in the arguments' structure,
    with `Dim`s or names). The model is called several times. What cannot be exported is an `ExportError`.
    `verify` runs the result, and compares. The `hints`, such as `dynamo` and `verbose`, change nothing.
    """
    if importlib.util.find_spec("onnx") is None:
        raise ImportError("exporting needs the onnx package: pip install 'numbagrad[onnx]'", name="onnx")
    from autograd.onnx.program import Exporter

    if unknown := sorted(hints.keys() - _HINTS):
        raise TypeError(f"export does not support the argument {unknown[0]}")
    call = Call(model, args, kwargs, input_names or ())
    examples, labels = call.examples, call.free_dims(dynamic_axes, dynamic_shapes)
    with _exporting(model, training):
        call(
            *[x.clone() for x in examples.values()]
        )  # lazy layers and caches settle, and errors are the model's
        weights = (
            dict(model.named_parameters()) | dict(model.named_buffers())
            if hasattr(model, "named_buffers")
            else {}
        )
        exporter = Exporter(call, examples, call.axes(labels), output_names or (), labels, weights)
        if unknown := sorted(labels.keys() - {*examples, *exporter.output_names}):
            raise ValueError(
                f"dynamic_axes names {unknown}, but there are {[*examples, *exporter.output_names]}"
            )
        program = exporter.program(opset_version, verify)
    if keep_initializers_as_inputs or not export_params:
        program.expose(weights, keeps_values=export_params)
    if f is not None:
        program.save(f)
    return program


@contextlib.contextmanager
def _exporting(model: Any, training: TrainingMode) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()] if hasattr(model, "modules") else []
    token = _is_exporting.set(True)
    try:
        if modes and TrainingMode(training) is not TrainingMode.PRESERVE:
            model.train(TrainingMode(training) is TrainingMode.TRAINING)
        with no_grad():
            yield
    finally:
        _is_exporting.reset(token)
        for module, was_training in modes:
            module.training = was_training
