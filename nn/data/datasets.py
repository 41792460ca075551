"""Well-known data sets, with torchvision's arguments and folder layout. An example is `(image, label)`.

The methods that a subclass can override have torchvision's names. All other helpers are functions, so that
a subclass's own methods never replace one by chance.
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import autograd as ag
from nn.data.collate import as_array
from nn.data.dataset import Dataset, collate_examples
from nn.data.derived import derived
from nn.data.downloads import download_file, unpack
from nn.data.formats import cifar, folders, idx
from nn.data.formats.parts import entries
from nn.data.images import EXTENSIONS, from_planes, open_image
from nn.data.labelled import TEST_FRACTION, LabelledImages
from nn.data.transforms.batches import for_batches

__all__ = ["CIFAR10", "MNIST", "DatasetFolder", "Digits", "FakeData", "FashionMNIST", "ImageFolder"]


class _ImageDataset(Dataset):
    """Pillow images and their class numbers, each passed through its transform."""

    classes: list[str]
    targets: Any

    def __init__(
        self, root: str | os.PathLike, transform: Callable | None, target_transform: Callable | None
    ) -> None:
        self.root = os.path.expanduser(root)
        self.transform, self.target_transform = transform, target_transform

    @derived
    def class_to_idx(self) -> dict[str, int]:
        """Each class name's label."""
        return {name: label for label, name in enumerate(self.classes)}

    def extra_repr(self) -> str:
        """What a subclass adds to the description."""
        return ""

    def __repr__(self) -> str:
        facts = f"{len(self.targets)} images in {len(self.classes)} classes", self.extra_repr()
        return f"{type(self).__name__}({', '.join(filter(None, facts))})"


def _transformed(dataset: "_ImageDataset | FakeData", image: Any, label: Any) -> tuple[Any, Any]:
    return (
        image if dataset.transform is None else dataset.transform(image),
        label if dataset.target_transform is None else dataset.target_transform(label),
    )


class _InMemory(_ImageDataset):
    """A data set whose uint8 pixels are all in `data`: (N, H, W) if grey, else (N, H, W, 3)."""

    data: Any

    def labelled_images(self) -> LabelledImages:
        """The pixels and labels as arrays, without the transforms."""
        return LabelledImages(_planes(self.data), as_array(self.targets))

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        pixels, target = self.data[int(index)], self.targets[int(index)]
        image = from_planes(np.atleast_3d(as_array(pixels)).transpose(2, 0, 1))
        # A Python number, as in torchvision. Other targets, such as soft labels, stay as they are.
        return _transformed(self, image, target.item() if getattr(target, "ndim", None) == 0 else target)

    def _numbagrad_batch(self, indices: Sequence[int]) -> list:
        """The usual transforms run on the whole batch, without Pillow."""
        step = for_batches(self.transform)
        if step and self.target_transform is None and getattr(self.data, "dtype", None) == ag.uint8:
            chosen = np.asarray(indices, np.int64)
            if isinstance(self.targets, ag.Tensor | np.ndarray):
                labels = as_array(self.targets)[chosen]
            else:
                labels = np.array([self.targets[i] for i in indices])
            if labels.dtype.kind in "iu" and labels.ndim == 1:
                return [step(_planes(self.data)[chosen]), ag.from_numpy(labels.astype(np.int64))]
        return collate_examples(self, indices)


def _planes(data: Any) -> np.ndarray:
    pixels = as_array(data)
    return pixels[:, None] if pixels.ndim == 3 else pixels.transpose(0, 3, 1, 2)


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
        super().__init__(Path(__file__).parent, transform, target_transform)
        self.train = train
        rows = np.loadtxt(Path(self.root, "digits.csv.gz"), np.int64, delimiter=",")
        images = np.rint(rows[:, :64] * (255 / 16)).astype(np.uint8).reshape(-1, 1, 8, 8)
        rest, held_out = LabelledImages(images, rows[:, 64]).split(TEST_FRACTION, seed=0)
        part = rest if train else held_out
        self.data, self.targets = ag.from_numpy(part.images[:, 0]), ag.from_numpy(part.labels)


class MNIST(_InMemory):
    """70,000 handwritten digits of 28×28 pixels (LeCun, Cortes and Burges), in `root/MNIST/raw`."""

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
        if download:
            self.download()
        if not self._check_exists():
            raise _missing(
                next((path for path in _idx_pair(self) if not path.exists()), Path(self.raw_folder))
            )
        self.data, self.targets = self._load_data()

    @derived
    def raw_folder(self) -> str:
        """`root/CLASS/raw`. A subclass with no such folder and no files of its own shares its parent's."""
        folders = {cls: os.path.join(self.root, cls.__name__, "raw") for cls in type(self).__mro__}
        return next(
            folder
            for cls, folder in folders.items()
            if os.path.isdir(folder) or vars(cls).keys() & {"resources", "mirrors"}
        )

    def download(self) -> None:
        """Fetch the files that are missing, of both parts."""
        for name, md5 in self.resources:
            if not _idx_file(self, name).exists():
                download_file(self.mirrors, name, f"md5:{md5}", Path(self.raw_folder))

    def _check_exists(self) -> bool:
        return all(path.exists() for path in _idx_pair(self))

    def _load_data(self) -> tuple[ag.Tensor, ag.Tensor]:
        images, labels = idx.read_pair(*_idx_pair(self))
        return ag.from_numpy(images[:, 0]), ag.from_numpy(labels)


def _idx_file(dataset: MNIST, name: str) -> Path:
    unpacked = Path(dataset.raw_folder, name.removesuffix(".gz"))
    return unpacked if unpacked.exists() else Path(dataset.raw_folder, name)


def _idx_pair(dataset: MNIST) -> list[Path]:
    part = "train" if dataset.train else "t10k"
    return [_idx_file(dataset, f"{part}-{kind}-ubyte.gz") for kind in ("images-idx3", "labels-idx1")]


class FashionMNIST(MNIST):
    """70,000 pictures of clothes, 28×28 (Xiao, Rasul and Vollgraf 2017), in `root/FashionMNIST/raw`."""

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
    base_folder = "cifar-10-batches-bin"
    filename = "cifar-10-binary.tar.gz"
    sha256 = "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"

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
        for name in "url", "tgz_md5", "train_list", "test_list", "meta":
            if hasattr(type(self), name):
                raise TypeError(
                    f"{type(self).__name__}.{name} describes torchvision's pickles, which are never opened: "
                    "set mirrors, filename, sha256 and base_folder for a binary version"
                )
        if download:
            self.download()
        _unpack_missing(self)
        folder = Path(self.root, self.base_folder)
        if not self._check_integrity():
            raise _missing(folder / next(iter(_missing_batches(self)), ""))
        batches = cifar.TRAIN_FILES if train else [cifar.TEST_FILE]
        part = cifar.read_batches([folder / name for name in batches], len(cifar.read_classes(folder)))
        self.data, self.targets = part.images.transpose(0, 2, 3, 1), part.labels.tolist()
        self._load_meta()

    def download(self) -> None:
        """Fetch and unpack the archive, if any file is missing."""
        if not self._check_integrity():
            download_file(self.mirrors, self.filename, f"sha256:{self.sha256}", Path(self.root))
            _unpack_missing(self)

    def _check_integrity(self) -> bool:
        return not _missing_batches(self)

    def _load_meta(self) -> None:
        self.classes = cifar.read_classes(Path(self.root, self.base_folder))


def _missing_batches(dataset: CIFAR10) -> list[str]:
    names = [*cifar.TRAIN_FILES, cifar.TEST_FILE, cifar.NAMES_FILE]
    return [name for name in names if not Path(dataset.root, dataset.base_folder, name).exists()]


def _unpack_missing(dataset: CIFAR10) -> None:
    archive = Path(dataset.root, dataset.filename)
    if archive.exists() and (missing := _missing_batches(dataset)):
        unpack(archive, missing, Path(dataset.root, dataset.base_folder))


class FakeData(Dataset):
    """Pictures of noise, of `image_size` (C, H, W), with random labels. The index is the seed."""

    def __init__(
        self,
        size: int = 1000,
        image_size: tuple[int, int, int] = (3, 224, 224),
        num_classes: int = 10,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        random_offset: int = 0,
    ) -> None:
        self.size, self.image_size, self.num_classes = size, image_size, num_classes
        self.transform, self.target_transform, self.random_offset = transform, target_transform, random_offset

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        rng = np.random.default_rng((range(self.size)[index] + self.random_offset) % 2**64)
        image = from_planes(rng.integers(256, size=self.image_size, dtype=np.uint8))
        return _transformed(self, image, int(rng.integers(self.num_classes)))


class DatasetFolder(_ImageDataset):
    """The files in `root`, which has one subfolder for each class. `loader` reads one when it is asked for.

    Either `extensions` or `is_valid_file` says which files count. Hidden files and folders never do.
    """

    def __init__(
        self,
        root: str | os.PathLike,
        loader: Callable[[str], Any],
        extensions: str | Sequence[str] | None = None,
        transform: Callable | None = None,
        target_transform: Callable | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform, target_transform)
        self.loader, self.extensions = loader, extensions
        self.classes, self.class_to_idx = self.find_classes(self.root)
        self.samples = self.make_dataset(
            self.root,
            class_to_idx=self.class_to_idx,
            extensions=extensions,
            is_valid_file=is_valid_file,
            allow_empty=allow_empty,
        )
        self.targets = [sample[1] for sample in self.samples]

    def find_classes(self, directory: str | os.PathLike) -> tuple[list[str], dict[str, int]]:
        """The names of the subfolders, sorted, and each one's label."""
        classes = [path.name for path in entries(directory) if path.is_dir()]
        if not classes:
            raise FileNotFoundError(f"{directory} must hold one folder of files for each class")
        return classes, {name: label for label, name in enumerate(classes)}

    @staticmethod
    def make_dataset(
        directory: str | os.PathLike,
        class_to_idx: dict[str, int],
        extensions: str | Sequence[str] | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> list[tuple[str, int]]:
        """`(path, label)` for each file of these classes, at any depth, in the order of their names."""
        if not class_to_idx:
            raise ValueError("make_dataset needs at least one class in class_to_idx")
        if (extensions is None) == (is_valid_file is None):
            raise ValueError("give either extensions or is_valid_file")
        endings = extensions if isinstance(extensions, str) else tuple(extensions or ())
        is_wanted = is_valid_file or (lambda path: path.lower().endswith(endings))
        root = Path(directory).expanduser()
        by_class = {
            name: folders.files_under(root / name, is_wanted) if (root / name).is_dir() else []
            for name in sorted(class_to_idx)
        }
        if not allow_empty and (empty := [name for name, paths in by_class.items() if not paths]):
            raise FileNotFoundError(f"{directory} has no files of the classes {', '.join(empty)}")
        return [(path, class_to_idx[name]) for name, paths in by_class.items() for path in paths]

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, label = self.samples[index]
        return _transformed(self, self.loader(path), label)


class ImageFolder(DatasetFolder):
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
        extensions = EXTENSIONS if is_valid_file is None else None
        super().__init__(root, loader, extensions, transform, target_transform, is_valid_file, allow_empty)
        self.imgs = self.samples
