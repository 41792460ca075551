"""ONNX Runtime, on PyTorch's export. It only infers."""

import io
import os
import time
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from benchmarks.networks import Workload
from benchmarks.peers import TORCH, Job, eager, excerpt


def session(model: Any, inputs: Sequence[Any], varying: Mapping[int, list[int]] = {}) -> Any:
    """A PyTorch model as a function of arrays. `varying` has the axes of each input whose length may change.

    The function's `set_up` is the seconds that it took to make the session, without the export.
    """
    import onnxruntime

    names, exported = [f"input{i}" for i in range(len(inputs))], io.BytesIO()
    settings = {"input_names": names, "dynamic_axes": {names[i]: axes for i, axes in varying.items()}}
    with warnings.catch_warnings(action="ignore"):
        eager.library(TORCH).onnx.export(model.eval(), tuple(inputs), exported, dynamo=False, **settings)
    options, start = onnxruntime.SessionOptions(), time.perf_counter()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    made = onnxruntime.InferenceSession(exported.getvalue(), options, ["CPUExecutionProvider"])

    def run(*arrays: Any) -> Any:
        return made.run(None, dict(zip(names, arrays, strict=True)))

    vars(run)["set_up"] = time.perf_counter() - start
    return run


def inference(peer: str, workload: Workload) -> Job:
    """A forward pass in evaluation mode."""
    _, model, x, _ = eager._set_up(TORCH, workload, channels_last=False)
    run, image = session(model, [x]), x.numpy()
    return Job(lambda: run(image), [excerpt(run(image)[0])])
