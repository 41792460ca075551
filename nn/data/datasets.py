"""Well-known data sets, with torchvision's arguments and folder layout. An example is `(image, label)`."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import autograd as ag
from nn.data.collate import as_array
from nn.data.dataset import Dataset, collate_each
from nn.data.downloads import download_file, unpack
from nn.data.formats import cifar, folders, idx
from nn.data.images import from_planes, open_image
from nn.data.labelled import TEST_FRACTION, LabelledImages
from nn.data.transforms import for_batches

__all__ = ["CIFAR10", "MNIST", "Digits", "FashionMNIST", "ImageFolder"]


class _ImageDataset(Dataset):
    """Pillow images and their class numbers, each passed through its transform."""

    classes: list[str]
    targets: Any

    def __init__(
        self, root: str | os.PathLike, transform: Callable | None, target_transform: Callable | None
    ) -> None:
        self.root = os.path.expanduser(root)
        self.transform, self.target_transform = transform, target_transform

    @property
    def class_to_idx(self) -> dict[str, int]:
        """Each class name's label."""
        return {name: label for label, name in enumerate(self.classes)}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.targets)} images in {len(self.classes)} classes)"

    def _transformed(self, image: Any, label: int) -> tuple[Any, Any]:
        return (
            image if self.transform is None else self.transform(image),
            label if self.target_transform is None else self.target_transform(label),
        )


class _InMemory(_ImageDataset):
    """A data set whose uint8 pixels are all in `data`: (N, H, W) if grey, else (N, H, W, 3)."""

    data: Any

    def __init__(
        self,
        root: str | os.PathLike,
        train: bool = True,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform, target_transform)
        self.train = train
        part = self._read(download)
        if part.images.shape[1] == 1:  # as in torchvision, MNIST holds tensors and CIFAR an array and a list
            self.data, self.targets = ag.from_numpy(part.images[:, 0]), ag.from_numpy(part.labels)
        else:
            self.data, self.targets = part.images.transpose(0, 2, 3, 1), part.labels.tolist()

    def _read(self, download: bool) -> LabelledImages:
        raise NotImplementedError

    def _planes(self) -> np.ndarray:
        pixels = as_array(self.data)
        return pixels[:, None] if pixels.ndim == 3 else pixels.transpose(0, 3, 1, 2)

    def labelled_images(self) -> LabelledImages:
        """The pixels and labels as arrays, without the transforms."""
        return LabelledImages(self._planes(), as_array(self.targets))

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self._transformed(from_planes(self._planes()[int(index)]), int(self.targets[index]))

    def get_batch(self, indices: Sequence[int]) -> list:
        """The examples at `indices`. The usual transforms run on the whole batch, without Pillow."""
        step = for_batches(self.transform)
        if step is None or self.target_transform is not None:
            return collate_each(self, indices)
        chosen = np.asarray(indices, np.int64)
        labels = (
            [self.targets[i] for i in chosen]
            if type(self.targets) is list
            else as_array(self.targets)[chosen]
        )
        return [step(self._planes()[chosen]), ag.from_numpy(np.asarray(labels, np.int64))]


def _missing(path: Path) -> FileNotFoundError:
    return FileNotFoundError(f"{path} is missing: pass download=True, or put it there")


class Digits(_InMemory):
    """1,797 handwritten digits of 8×8 pixels, embedded in the package. A fixed fifth is the test part.

    From E. Alpaydin and C. Kaynak (1998), Optical Recognition of Handwritten Digits, UCI Machine Learning
    Repository, https://doi.org/10.24432/C50P49, licence CC BY 4.0. Pixels are rescaled from 0..16 to 0..255.
    """

    classes = list("0123456789")

    def __init__(
        self, train: bool = True, transform: Callable | None = None, target_transform: Callable | None = None
    ) -> None:
        super().__init__(Path(__file__).parent, train, transform, target_transform)

    def _read(self, download: bool) -> LabelledImages:
        rows = np.loadtxt(Path(self.root, "digits.csv.gz"), np.int64, delimiter=",")
        images = np.rint(rows[:, :64] * (255 / 16)).astype(np.uint8).reshape(-1, 1, 8, 8)
        train, test = LabelledImages(images, rows[:, 64]).split(TEST_FRACTION, seed=0)
        return train if self.train else test


class MNIST(_InMemory):
    """70,000 handwritten digits of 28×28 pixels (LeCun, Cortes and Burges), in `root/MNIST/raw`."""

    _folder = "MNIST"
    mirrors = ["https://ossci-datasets.s3.amazonaws.com/mnist/", "http://yann.lecun.com/exdb/mnist/"]
    resources = [
        ("train-images-idx3-ubyte.gz", "f68b3c2dcbeaaa9fbdd348bbdeb94873"),
        ("train-labels-idx1-ubyte.gz", "d53e105ee54ea40749a09fcbcd1e9432"),
        ("t10k-images-idx3-ubyte.gz", "9fb629c4189551a2d022fa330f9573f3"),
        ("t10k-labels-idx1-ubyte.gz", "ec29112dd5afa0611ce80d1b7f02629c"),
    ]
    classes = [
        f"{digit} - {word}"
        for digit, word in enumerate(
            ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
        )
    ]

    def _read(self, download: bool) -> LabelledImages:
        folder = Path(self.root, self._folder, "raw")
        files = []
        for name, md5 in self.resources:
            unpacked = folder / name.removesuffix(".gz")
            files.append(unpacked if unpacked.exists() else folder / name)
            # Scripts ask for a download with the training part alone, so that one fetches both parts.
            if download and not files[-1].exists():
                download_file(self.mirrors, name, f"md5:{md5}", folder)
        pair = files[:2] if self.train else files[2:]
        for path in pair:
            if not path.exists():
                raise _missing(path)
        return LabelledImages(*idx.read_pair(*pair))


class FashionMNIST(MNIST):
    """70,000 pictures of clothes, 28×28 (Xiao, Rasul and Vollgraf 2017), in `root/FashionMNIST/raw`."""

    _folder = "FashionMNIST"
    mirrors = ["http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"]
    resources = [
        ("train-images-idx3-ubyte.gz", "8d4fb7e6c68d591d4c3dfef9ec88bf0d"),
        ("train-labels-idx1-ubyte.gz", "25c81989df183df01b3e8a0aad5dffbe"),
        ("t10k-images-idx3-ubyte.gz", "bef4ecab320f06d8554ea6380940ec79"),
        ("t10k-labels-idx1-ubyte.gz", "bb300cfdad3c16e7a12a480ee83cd310"),
    ]
    classes = [
        "T-shirt/top",
        "Trouser",
        "Pullover",
        "Dress",
        "Coat",
        "Sandal",
        "Shirt",
        "Sneaker",
        "Bag",
        "Ankle boot",
    ]


class CIFAR10(_InMemory):
    """60,000 colour pictures of 32×32 pixels (Krizhevsky 2009), in `root/cifar-10-batches-bin`.

    This is the binary version. torchvision's files are pickles, which are never opened.
    """

    mirrors = ["https://www.cs.toronto.edu/~kriz/"]
    filename = "cifar-10-binary.tar.gz"
    sha256 = "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"

    def _read(self, download: bool) -> LabelledImages:
        folder, archive = Path(self.root, "cifar-10-batches-bin"), Path(self.root, self.filename)
        names = [*cifar.TRAIN_FILES, cifar.TEST_FILE, cifar.NAMES_FILE]
        if missing := [name for name in names if not (folder / name).exists()]:
            if download:
                download_file(self.mirrors, self.filename, f"sha256:{self.sha256}", archive.parent)
            elif not archive.exists():
                raise _missing(folder / missing[0])
            unpack(archive, missing, folder)
        self.classes = cifar.read_classes(folder)
        batches = cifar.TRAIN_FILES if self.train else [cifar.TEST_FILE]
        return cifar.read_batches([folder / name for name in batches], len(self.classes))


class ImageFolder(_ImageDataset):
    """The image files in `root`, which has one subfolder for each class. Files are read when asked for.

    Images come upright and in 8-bit RGB. Hidden files and folders, and other kinds of file, are passed over.
    """

    def __init__(
        self,
        root: str | os.PathLike,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        loader: Callable[[str], Any] = open_image,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform, target_transform)
        by_class = folders.find_classes(Path(self.root), is_valid_file or folders.is_image_file)
        if not by_class:
            raise FileNotFoundError(f"{root} must hold one folder of images for each class")
        if not allow_empty and (empty := [name for name, paths in by_class.items() if not paths]):
            raise FileNotFoundError(f"{root} has no images of the classes {', '.join(empty)}")
        self.loader, self.classes = loader, list(by_class)
        self.samples = [(path, label) for label, paths in enumerate(by_class.values()) for path in paths]
        self.imgs, self.targets = self.samples, [label for _, label in self.samples]

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, label = self.samples[index]
        return self._transformed(self.loader(path), label)
