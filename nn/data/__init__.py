"""Data sets, loaders and augmentation, spelled like `torch.utils.data` and torchvision."""

from nn.data import augment, datasets, loader, samplers, transforms
from nn.data.collate import default_collate, default_convert
from nn.data.dataset import (
    ChainDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
    random_split,
)
from nn.data.grid import make_grid, save_image
from nn.data.images import read_image
from nn.data.labelled import ImageData, LabelledImages
from nn.data.loader import DataLoader
from nn.data.samplers import (
    BatchSampler,
    DistributedSampler,
    GlobalBatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)
from nn.data.sources import load_images
from nn.data.worker import get_worker_info

# The modules in which PyTorch keeps them.
sampler = distributed = samplers
dataloader = loader

__all__ = [
    "BatchSampler",
    "ChainDataset",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "DistributedSampler",
    "GlobalBatchSampler",
    "ImageData",
    "IterableDataset",
    "LabelledImages",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "augment",
    "datasets",
    "default_collate",
    "default_convert",
    "get_worker_info",
    "load_images",
    "make_grid",
    "random_split",
    "read_image",
    "save_image",
    "transforms",
]
