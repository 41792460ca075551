"""Functions that PyTorch has at its top level as well as in `nn.functional`."""

from nn.functional import (
    avg_pool1d,
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    cosine_similarity,
    group_norm,
    layer_norm,
    max_pool1d,
    max_pool2d,
    max_pool3d,
    pairwise_distance,
    pixel_shuffle,
    pixel_unshuffle,
    prelu,
    rms_norm,
    selu,
)
from nn.functional import dropout as _dropout

__all__ = [
    "avg_pool1d", "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "cosine_similarity",
    "group_norm", "layer_norm", "max_pool1d", "max_pool2d", "max_pool3d", "pairwise_distance",
    "pixel_shuffle", "pixel_unshuffle", "prelu", "rms_norm", "selu", "dropout",
]  # fmt: skip


def dropout(input: object, p: float, train: bool) -> object:
    """`nn.functional.dropout`, with no defaults."""
    return _dropout(input, p, train)  # type: ignore[arg-type]
