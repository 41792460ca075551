"""Data sets, loaders and augmentation, spelled like `torch.utils.data` and torchvision."""

from nn.data import augment, datasets, loader, samplers, transforms
from nn.data.dataset import ConcatDataset, Dataset, IterableDataset, Subset, TensorDataset, random_split
from nn.data.grid import make_grid, save_image
from nn.data.images import read_image
from nn.data.labelled import ImageData, LabelledImages
from nn.data.loader import DataLoader, default_collate, get_worker_info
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

# The modules in which PyTorch keeps them.
sampler = distributed = samplers
dataloader = loader

__all__ = [
    "BatchSampler",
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
    "get_worker_info",
    "load_images",
    "make_grid",
    "random_split",
    "read_image",
    "save_image",
    "transforms",
]
