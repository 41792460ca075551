"""Convolution and its gradients from their definitions, one tap at a time, in float64."""

import numpy as np


def _taps(geometry, input_size, kernel_size):
    """For each tap and each output pixel, the pixel of a padded image that they multiply."""
    height, width = geometry.output_size(input_size, kernel_size)
    for i, j in np.ndindex(kernel_size):
        ys = np.arange(height) * geometry.stride[0] + i * geometry.dilation[0]
        xs = np.arange(width) * geometry.stride[1] + j * geometry.dilation[1]
        yield (..., i, j), (..., ys[:, None], xs)


def _pad(x, geometry):
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), *((max(a, 0), max(b, 0)) for a, b in geometry.padding)])
    return padded[..., max(-geometry.padding[0][0], 0) :, max(-geometry.padding[1][0], 0) :]


def _grouped(array, axis, groups):
    shape = array.shape
    return array.astype(float).reshape(*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :])


def forward(x, w, bias, geometry):
    padded, by_group = _grouped(_pad(x, geometry), 1, geometry.groups), _grouped(w, 0, geometry.groups)
    taps = _taps(geometry, x.shape[2:], w.shape[2:])
    y = sum(np.einsum("ngchw,gkc->ngkhw", padded[pixels], by_group[tap]) for tap, pixels in taps)
    return y.reshape(len(x), len(w), *y.shape[3:]) + (0 if bias is None else bias[:, None, None])


def input_grad(grad, w, geometry, input_size):
    shape = len(grad), w.shape[1] * geometry.groups, *input_size
    sources = _pad(np.arange(1, np.prod(shape) + 1).reshape(shape), geometry).astype(int)  # 0 is the padding
    result = np.zeros(np.prod(shape) + 1)
    grad, by_group = _grouped(grad, 1, geometry.groups), _grouped(w, 0, geometry.groups)
    for tap, pixels in _taps(geometry, input_size, w.shape[2:]):
        result[sources[pixels].ravel()] += np.einsum("ngkhw,gkc->ngchw", grad, by_group[tap]).ravel()
    return result[1:].reshape(shape)


def weight_grad(x, grad, geometry, kernel_size):
    padded, by_group = _grouped(_pad(x, geometry), 1, geometry.groups), _grouped(grad, 1, geometry.groups)
    result = np.zeros((geometry.groups, by_group.shape[2], padded.shape[2], *kernel_size))
    for tap, pixels in _taps(geometry, x.shape[2:], kernel_size):
        result[tap] = np.einsum("ngchw,ngkhw->gkc", padded[pixels], by_group)
    return result.reshape(grad.shape[1], *result.shape[2:])
