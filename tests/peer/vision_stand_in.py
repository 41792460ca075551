"""The little of torchvision that the examples use, in plain PyTorch, for grey images of the right size."""

import functools
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

datasets = transforms = sys.modules[__name__]


class MNIST(torch.utils.data.Dataset):
    def __init__(self, root, train=True, transform=None, download=False):
        prefix = Path(root, type(self).__name__, "raw", "train" if train else "t10k")
        self.images = np.fromfile(f"{prefix}-images-idx3-ubyte", np.uint8, offset=16).reshape(-1, 28, 28)
        self.labels = np.fromfile(f"{prefix}-labels-idx1-ubyte", np.uint8, offset=8)
        self.transform = transform

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.transform(Image.fromarray(self.images[index])), int(self.labels[index])


class FashionMNIST(MNIST):
    pass


def Compose(steps):
    return lambda image: functools.reduce(lambda result, step: step(result), steps, image)


def ToTensor():
    return lambda image: torch.tensor(np.array(image))[None] / 255


def Normalize(mean, std):
    return lambda image: (image - mean[0]) / std[0]


def Resize(size):
    def check(image):
        assert image.size == (size, size)
        return image

    return check


CenterCrop = Resize


def save_image(images, path, normalize=False):
    strip = torch.cat(list(images[:, 0]), 1)
    strip = (strip - strip.min()) / (strip.max() - strip.min()) if normalize else strip
    Image.fromarray((strip * 255).byte().numpy()).save(path)
