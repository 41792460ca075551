"""Exporting a function, and running the file on ONNX Runtime."""

import io

import numpy as np
import onnxruntime

import autograd as ag
from autograd.core import trees


def exported(model, args, **options):
    """A function that runs the exported file on tensors."""
    ag.onnx.export(model, args, file := io.BytesIO(), **options)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(file.getvalue(), settings)

    def run(*inputs):
        arrays = [x.detach().numpy().copy() for x in trees.leaves(inputs)]
        return session.run(
            None, {x.name: array for x, array in zip(session.get_inputs(), arrays, strict=True)}
        )

    run.session = session
    return run


def assert_agrees(run, model, *inputs):
    with ag.no_grad():
        expected = [
            ag.as_tensor(x).numpy()
            for x in trees.leaves(model(*trees.map_leaves(ag.clone, inputs)))
            if x is not None
        ]
    for found, wanted in zip(run(*inputs), expected, strict=True):
        scale = np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=0)
        np.testing.assert_allclose(found, wanted, 0, 1e-4 * max(scale, 1e-2), strict=True)
