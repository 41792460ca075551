"""An exported model, and the making of one."""

from __future__ import annotations

import importlib.util
import math
import operator
import os
import warnings
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import onnx

from autograd._tensor import Tensor
from autograd.core import array_of, as_tensor, trees, wrap
from autograd.onnx.arguments import Axis
from autograd.onnx.errors import ExportError, ExportWarning
from autograd.onnx.graph import Varying, Wire, described
from autograd.onnx.probing import Probes
from autograd.onnx.sizes import SizedGraph
from autograd.onnx.tracing import Trace
from autograd.onnx.translation import Translation
from autograd.serialization.drafts import replacing

DEFAULT_OPSET, OLDEST_OPSET = 18, 11
TOLERANCE = 1e-4
_MOST_IN_ONE_FILE = 2**31 - 2**26  # bytes of weights: a protobuf ends at 2 GB


class ONNXProgram:
    """An exported model. `model_proto` is the `onnx` package's form of it."""

    def __init__(self, model_proto: onnx.ModelProto) -> None:
        self.model_proto = model_proto

    def save(self, destination: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write it to a path or a binary file. Near 2 GB, the weights go into `PATH.data`."""
        if not isinstance(destination, (str, os.PathLike)):
            destination.write(self.model_proto.SerializeToString())
            return
        model = self.model_proto
        with replacing(destination) as draft:
            if (
                sum(
                    math.prod(x.dims) * onnx.helper.tensor_dtype_to_np_dtype(x.data_type).itemsize
                    for x in model.graph.initializer
                )
                > _MOST_IN_ONE_FILE
            ):
                model = _without_weights(model, Path(f"{os.fspath(destination)}.data"))
            draft.write_bytes(model.SerializeToString())

    def expose(self, names: Collection[str], keeps_values: bool) -> None:
        """Make inputs of the weights with these names. Their values may stay, as defaults."""
        graph = self.model_proto.graph
        weights = {x.name: x for x in graph.initializer}
        for weight in [weights[name] for name in names if name in weights]:
            graph.input.append(onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims))
            if not keeps_values:
                graph.initializer.remove(weight)

    def __call__(self, *args: Any, **kwargs: Any) -> list[Tensor]:
        """Run it, on ONNX Runtime if that is installed. The arguments are as for the model."""
        arrays = [
            np.array(array_of(as_tensor(x)), order="C")
            for x in trees.leaves((args, kwargs))
            if isinstance(x, Tensor | np.ndarray)
        ]
        feed = dict(zip([x.name for x in self.model_proto.graph.input], arrays, strict=False))
        if importlib.util.find_spec("onnxruntime") is None:
            from onnx.reference import ReferenceEvaluator

            with np.errstate(all="ignore"):
                results: Any = ReferenceEvaluator(self.model_proto).run(None, feed)
        else:
            import onnxruntime

            options = onnxruntime.SessionOptions()
            options.log_severity_level = 4  # it raises what it would print
            results = onnxruntime.InferenceSession(self.model_proto.SerializeToString(), options).run(
                None, feed
            )
        return [wrap(np.array(result)) for result in results]


def _without_weights(model: onnx.ModelProto, path: Path) -> onnx.ModelProto:
    light = onnx.ModelProto()
    light.CopyFrom(model)
    with replacing(path) as draft, draft.open("wb") as file:
        for tensor in light.graph.initializer:
            if len(content := tensor.raw_data) > 1024:
                onnx.external_data_helper.set_external_data(tensor, path.name, file.tell(), len(content))
                file.write(content + bytes(-len(content) % 64))
                tensor.ClearField("raw_data")
    return light


class Exporter:
    """Exports `function`, which takes and gives tensors.

    Args:
        examples: its inputs, by their names.
        axes: those of their dimensions that stay free.
        output_names: for the first outputs.
        output_axes: names for dimensions of the outputs.
        weights: the parameters and buffers, by their names.
    """

    def __init__(
        self,
        function: Callable[..., Sequence[Tensor]],
        examples: dict[str, Tensor],
        axes: list[Axis],
        output_names: Sequence[str],
        output_axes: dict[str, dict[int, str]],
        weights: dict[str, Tensor],
    ) -> None:
        self.examples, self.output_axes, self.weights = examples, output_axes, weights
        self.probes = Probes(function, list(examples.values()), axes)
        first = self.probes.traces[0]
        for name, weight in weights.items():
            if any(reference() is weight for reference in first.changed):
                raise ExportError(
                    f"the call changes {name}, and an ONNX model has no state: "
                    "export in eval mode, or pass that tensor in and out"
                )
        count = len(first.outputs)
        if not count or len(output_names) > count:
            raise ValueError(f"the model returns {count} tensors, for {len(output_names)} output_names")
        self.output_names = [
            *output_names,
            *[f"output{f'_{i}' * (count > 1)}" for i in range(len(output_names), count)],
        ]
        if len({*examples, *self.output_names}) < len(examples) + count:
            raise ValueError(
                f"the names of inputs and outputs must differ: {[*examples, *self.output_names]}"
            )
        self.limits: list[str] = []

    def program(self, opset: int | None, verify: bool) -> ONNXProgram:
        """The model, in that opset if it can be."""
        opset = DEFAULT_OPSET if opset is None else opset
        if not 7 <= opset <= onnx.defs.onnx_opset_version():
            raise ValueError(f"opset_version must be from 7 to {onnx.defs.onnx_opset_version()}, not {opset}")
        try:
            program = self._for_all_sizes(opset) if opset >= OLDEST_OPSET else None
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            if opset >= DEFAULT_OPSET:
                raise ExportError(f"ONNX does not accept the model: {error}") from None
            program = None
        if program is None:
            warnings.warn(
                f"this model needs a later opset than {opset}, and gets {DEFAULT_OPSET}", ExportWarning, 3
            )
            return self.program(DEFAULT_OPSET, verify)
        for trace in self.probes.traces if verify else ():
            if (difference := self._difference(program, trace)) is not None:
                raise ExportError(f"the exported model is not right {difference}")
        if self.limits:
            warnings.warn(
                f"the exported model refuses its inputs unless {'; '.join(dict.fromkeys(self.limits))}",
                ExportWarning,
                3,
            )
        return program

    def _for_all_sizes(self, opset: int) -> ONNXProgram:
        """At size 1 a call may run other ops to the same end. Running the model shows whether it did."""
        probes = self.probes
        try:
            return self._build(opset, probes.traces + probes.singles)
        except ExportError:
            if not probes.singles:
                raise
        program, is_narrowed = self._build(opset, probes.traces), False
        for trace in list(probes.singles):
            if (difference := self._difference(program, trace)) is not None:
                if all(probes.size_in(trace, axis) == axis.example for axis in probes.axes):
                    raise ExportError(
                        "the call treats size 1 apart, as squeeze() without a dim does. "
                        f"The model would not be right {difference}"
                    )
                for axis in probes.axes:
                    if probes.size_in(trace, axis) == 1 and axis.least < 2:
                        axis.least, axis.is_narrowed, is_narrowed = 2, True, True
        return self._build(opset, probes.traces) if is_narrowed else program

    def _difference(self, program: ONNXProgram, trace: Trace) -> str | None:
        shapes = [x.shape for x in trace.inputs]
        try:
            results = program(*self.probes.inputs_at(shapes))
        except Exception as error:
            return f"for inputs of shape {shapes}: {error}"
        for name, result, wanted in zip(
            self.output_names, results, map(array_of, trace.results), strict=True
        ):
            scale = np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=1)
            if result.shape != wanted.shape or not np.allclose(
                array_of(result), wanted, 0, TOLERANCE * scale, equal_nan=True
            ):
                return f"in {name}, for inputs of shape {shapes}"
        return None

    def _build(self, opset: int, traces: list[Trace]) -> ONNXProgram:
        graph = SizedGraph(opset, [*self.examples, *self.output_names])
        inputs = [Wire(graph, name, x.dtype) for name, x in self.examples.items()]
        names = {id(array_of(x)): name for name, x in reversed(self.weights.items())}
        translation = Translation(graph, traces, inputs, names)
        self.limits = translation.conditions
        self.limits += [
            f"its sizes compare as they did at {line}"
            for line in sorted(self.probes.forks)
            if not any(x.endswith(line) for x in self.limits)
        ]
        free: dict[Any, str] = {}
        shapes: list[list[Any]] = [list(x.shape) for x in self.examples.values()]
        for axis in self.probes.axes:
            self._limit(
                graph, axis, [inputs[i].length(dim) for i, dim in axis.places], translation.escapes, traces
            )
            free[Varying(tuple(self.probes.size_in(trace, axis) for trace in traces))] = axis.name
            for i, dim in axis.places:
                shapes[i][dim] = axis.name
        outputs = dict(zip(self.output_names, translation.outputs, strict=True))
        descriptions = []
        for name, wire in outputs.items():
            given = {
                dim % len(wire.shape): label
                for dim, label in self.output_axes.get(name, {}).items()
                if wire.shape
            }
            shape = [
                given.get(dim) or free.get(size, f"{name}_{dim}") if isinstance(size, Varying) else size
                for dim, size in enumerate(wire.shape)
            ]
            descriptions.append(described(name, wire.dtype, shape))
        body = graph.finished(
            [described(x.name, x.dtype, shape) for x, shape in zip(inputs, shapes, strict=True)],
            outputs,
            descriptions,
        )

        opsets = [onnx.helper.make_opsetid("", opset)]
        version = max(onnx.helper.find_min_ir_version_for(opsets), 7)
        model = onnx.helper.make_model(
            body, opset_imports=opsets, ir_version=version, producer_name="numbagrad"
        )
        # The checker copies what it is given, and takes only 2 GB. So it sees the large constants as inputs.
        large = {name: x for name, x in graph.constants.items() if x.size > 1024}
        model.graph.initializer.extend(graph.initializers(set(graph.constants) - set(large)))
        model.graph.input.extend([described(name, x.dtype, x.shape) for name, x in large.items()])
        onnx.checker.check_model(model, full_check=True)
        del model.graph.input[len(inputs) :]
        model.graph.initializer.extend(graph.initializers(set(large)))
        return ONNXProgram(model)

    def _limit(
        self,
        graph: SizedGraph,
        axis: Axis,
        sizes: list[Wire],
        escapes: list[tuple[str, Varying]],
        traces: list[Trace],
    ) -> None:
        """Make the model refuse the sizes of an axis for which it is not known to be right."""
        size, least, most, probes = sizes[0], axis.least, axis.most, self.probes
        for other in sizes[1:]:
            graph.require(
                graph("Equal", size, other), f"this model needs one size for {axis.name} in all inputs"
            )
        if axis.is_narrowed:
            self.limits.append(f"{axis.name} > 1, which the call treats apart")
        alone = [
            i
            for i, trace in enumerate(traces)
            if all(x is axis or probes.size_in(trace, x) == x.usual for x in probes.axes)
        ]
        for line, value in escapes:
            if len({value.values[i] for i in alone}) > 1:
                tried = [probes.size_in(trace, axis) for trace in probes.traces + probes.singles]
                least, most = max(least, min(tried)), min(most, max(tried))
                self.limits.append(
                    f"{least} <= {axis.name} <= {most}, since {line} makes a plain number of it "
                    "(Dim's max sets how far that is checked)"
                )
        for function, bound in (operator.ge, least), (operator.le, most):
            if 1 < bound < math.inf:
                graph.compare(
                    function, size, graph.number(int(bound)), True, "export", (axis.name, str(bound))
                )
