"""Neural networks, spelled like `torch.nn`: modules and layers, and beside them models, data and training."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from nn import functional, init, utils
from nn.layers.activation import (
    CELU,
    ELU,
    GELU,
    GLU,
    SELU,
    AlphaDropout,
    Dropout,
    Dropout1d,
    Dropout2d,
    Dropout3d,
    Hardshrink,
    Hardsigmoid,
    Hardswish,
    Hardtanh,
    LeakyReLU,
    LogSigmoid,
    LogSoftmax,
    Mish,
    PReLU,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Softmin,
    Softplus,
    Softshrink,
    Softsign,
    Step,
    Tanh,
    Tanhshrink,
    Threshold,
)
from nn.layers.attention import MultiheadAttention
from nn.layers.bags import EmbeddingBag
from nn.layers.blocks import BasicBlock, Bottleneck, ConvBlock, Inception
from nn.layers.containers import ModuleDict, ModuleList, ParameterDict, ParameterList, Sequential
from nn.layers.convolution import Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d
from nn.layers.lazy import (
    LazyBatchNorm1d,
    LazyBatchNorm2d,
    LazyBatchNorm3d,
    LazyConv1d,
    LazyConv2d,
    LazyConv3d,
    LazyConvTranspose1d,
    LazyConvTranspose2d,
    LazyLinear,
)
from nn.layers.linear import Bilinear, Embedding, Linear, Maxout
from nn.layers.loss import (
    BCELoss,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    HuberLoss,
    KLDivLoss,
    L1Loss,
    MSELoss,
    NLLLoss,
    SmoothL1Loss,
)
from nn.layers.margins import (
    CosineEmbeddingLoss,
    CTCLoss,
    GaussianNLLLoss,
    HingeEmbeddingLoss,
    MarginRankingLoss,
    MultiMarginLoss,
    PoissonNLLLoss,
    SoftMarginLoss,
    TripletMarginLoss,
)
from nn.layers.normalization import (
    BatchNorm1d,
    BatchNorm2d,
    BatchNorm3d,
    CosineSimilarity,
    GroupNorm,
    InstanceNorm1d,
    InstanceNorm2d,
    InstanceNorm3d,
    LayerNorm,
    LocalResponseNorm,
    PairwiseDistance,
    RMSNorm,
)
from nn.layers.pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveAvgPool3d,
    AdaptiveMaxPool1d,
    AdaptiveMaxPool2d,
    AdaptiveMaxPool3d,
    AvgPool1d,
    AvgPool2d,
    AvgPool3d,
    MaxPool1d,
    MaxPool2d,
    MaxPool3d,
    MaxUnpool1d,
    MaxUnpool2d,
    MaxUnpool3d,
)
from nn.layers.recurrent import GRU, LSTM, RNN, ConvLSTM, ConvLSTMCell, GRUCell, LSTMCell, RNNBase, RNNCell
from nn.layers.reshaping import (
    ChannelShuffle,
    CircularPad1d,
    CircularPad2d,
    ConstantPad1d,
    ConstantPad2d,
    Flatten,
    Fold,
    Identity,
    PixelShuffle,
    PixelUnshuffle,
    ReflectionPad1d,
    ReflectionPad2d,
    ReplicationPad1d,
    ReplicationPad2d,
    Unflatten,
    Unfold,
    Upsample,
    UpsamplingBilinear2d,
    UpsamplingNearest2d,
    ZeroPad1d,
    ZeroPad2d,
)
from nn.layers.transformer import (
    Transformer,
    TransformerDecoder,
    TransformerDecoderLayer,
    TransformerEncoder,
    TransformerEncoderLayer,
)
from nn.layers.units import Adaline, Perceptron
from nn.layers.wrappers import DataParallel
from nn.module import Module
from nn.overview import summary
from nn.parameter import Buffer, Parameter, UninitializedBuffer, UninitializedParameter

if TYPE_CHECKING:
    from nn import data, detection, models, parallel, training
    from nn.parallel import SyncBatchNorm
else:

    def __getattr__(name: str) -> Any:
        """Load the larger parts on first use."""
        if name == "SyncBatchNorm":
            return importlib.import_module("nn.parallel").SyncBatchNorm
        if name in (
            "attention",
            "common_types",
            "data",
            "detection",
            "distributions",
            "models",
            "modules",
            "parallel",
            "training",
        ):
            return importlib.import_module(f"nn.{name}")
        raise AttributeError(f"module 'nn' has no attribute {name!r}")


__all__ = [
    "Buffer", "DataParallel", "LazyBatchNorm1d", "LazyBatchNorm2d", "LazyBatchNorm3d", "LazyConv1d",
    "LazyConv2d", "LazyConv3d", "LazyConvTranspose1d", "LazyConvTranspose2d", "LazyLinear",
    "UninitializedBuffer", "UninitializedParameter", "UpsamplingBilinear2d", "UpsamplingNearest2d",
    "CELU", "AlphaDropout", "Hardshrink", "Softmin", "Softshrink", "Tanhshrink", "Threshold", "EmbeddingBag",
    "ConvTranspose3d", "Bilinear", "CosineEmbeddingLoss", "CTCLoss", "GaussianNLLLoss", "HingeEmbeddingLoss",
    "MarginRankingLoss", "MultiMarginLoss", "PoissonNLLLoss", "SoftMarginLoss", "TripletMarginLoss",
    "LocalResponseNorm", "MaxUnpool1d", "MaxUnpool2d", "MaxUnpool3d", "ChannelShuffle",
    "Module", "Parameter", "summary", "functional", "init", "utils", "ReLU", "ReLU6", "LeakyReLU", "PReLU",
    "ELU", "GELU", "SiLU", "SELU", "Mish", "Hardsigmoid", "Hardswish", "Softsign", "Softplus", "Hardtanh",
    "Sigmoid", "Step", "Tanh", "LogSigmoid", "GLU", "Softmax", "LogSoftmax", "Dropout", "Dropout1d",
    "Dropout2d", "Dropout3d", "MultiheadAttention", "BasicBlock", "Bottleneck", "ConvBlock", "Inception",
    "Sequential", "ModuleList", "ParameterList", "ModuleDict", "ParameterDict", "Conv1d", "Conv2d", "Conv3d",
    "ConvTranspose1d", "ConvTranspose2d", "Linear", "Maxout", "Embedding", "MSELoss", "L1Loss",
    "SmoothL1Loss", "HuberLoss", "NLLLoss", "CrossEntropyLoss", "BCELoss", "BCEWithLogitsLoss", "KLDivLoss",
    "BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d",
    "LayerNorm", "RMSNorm", "GroupNorm", "CosineSimilarity", "PairwiseDistance", "MaxPool1d", "MaxPool2d",
    "MaxPool3d", "AvgPool1d", "AvgPool2d", "AvgPool3d", "AdaptiveAvgPool1d", "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d", "AdaptiveMaxPool1d", "AdaptiveMaxPool2d", "AdaptiveMaxPool3d", "RNNCell", "LSTMCell",
    "GRUCell", "RNNBase", "RNN", "LSTM", "GRU", "ConvLSTMCell", "ConvLSTM", "Identity", "Flatten",
    "Unflatten", "Upsample", "PixelShuffle", "PixelUnshuffle", "Unfold", "Fold", "ZeroPad1d", "ZeroPad2d",
    "ConstantPad1d", "ConstantPad2d", "ReflectionPad1d", "ReflectionPad2d", "ReplicationPad1d",
    "ReplicationPad2d", "CircularPad1d", "CircularPad2d", "TransformerEncoderLayer",
    "TransformerDecoderLayer", "TransformerEncoder", "TransformerDecoder", "Transformer", "Perceptron",
    "Adaline", "SyncBatchNorm", "data", "detection", "models", "parallel", "training",
]  # fmt: skip

if "PMI_RANK" in os.environ:  # under mpiexec, an exception must end the job even before the ranks have met
    importlib.import_module("nn.parallel")
