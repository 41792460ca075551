"""Downloads, from a server on this machine that each test starts."""

import functools
import hashlib
import http.server
import tarfile
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from nn import data
from nn.data.datasets import CIFAR10, MNIST, FashionMNIST
from tests.test_nn.test_data.files import write_cifar_folder, write_idx_folder


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Serves a folder, and stands in for every data set's mirrors."""
    folder, requests = tmp_path / "served", []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *args):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{httpd.server_port}/"
        parts = write_idx_folder(folder)
        sums = [(name, hashlib.md5((folder / name).read_bytes()).hexdigest()) for name, _ in MNIST.resources]
        for dataset in MNIST, FashionMNIST:
            monkeypatch.setattr(dataset, "resources", sums)
        for dataset in MNIST, FashionMNIST, CIFAR10:
            monkeypatch.setattr(dataset, "mirrors", [url])
        monkeypatch.setenv("NUMBAGRAD_DATA_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield SimpleNamespace(folder=folder, url=url, requests=requests, parts=parts)
        httpd.shutdown()


@pytest.mark.parametrize(("name", "folder"), [("mnist", "MNIST"), ("fashion-mnist", "FashionMNIST")])
def test_a_named_data_set_is_downloaded_once(server, tmp_path, name, folder):
    for _ in range(2):
        assert np.array_equal(data.load_images(name).test.images[:, 0], server.parts["t10k"][0])
    assert len(server.requests) == 4
    assert (tmp_path / "cache" / folder / "raw" / "train-images-idx3-ubyte.gz").is_file()


def test_torchvisions_arguments(server, tmp_path):
    with pytest.raises(FileNotFoundError, match="download=True"):
        MNIST(tmp_path)
    assert not server.requests
    train, test = MNIST(tmp_path, download=True), MNIST(tmp_path, False, data.transforms.ToTensor())
    image, label = train[4]
    assert (image.mode, label) == ("L", 1) and np.array_equal(image, server.parts["train"][0][4])
    test.data, test.targets = test.data[test.targets == 2], test.targets[test.targets == 2]
    ((images, labels),) = data.DataLoader(test, 100)
    assert (images.shape, labels.tolist()) == ((4, 1, 8, 8), [2] * 4)


def test_files_that_are_there_are_not_fetched(server, tmp_path):
    write_idx_folder(tmp_path / "MNIST" / "raw", train=9, suffix="")
    assert len(MNIST(tmp_path, download=True)) == 9 and not server.requests


def test_the_next_mirror_is_tried(server, tmp_path, monkeypatch):
    monkeypatch.setattr(MNIST, "mirrors", [server.url + "gone/", server.url])
    assert len(MNIST(tmp_path, download=True)) == 30


def test_a_bad_download_is_refused_and_not_kept(server, tmp_path):
    served = server.folder / "train-images-idx3-ubyte.gz"
    served.write_bytes(served.read_bytes()[:-5])
    with pytest.raises(OSError, match="cannot download train-images.*wrong checksum"):
        MNIST(tmp_path, download=True)
    served.unlink()
    with pytest.raises(OSError, match="HTTP 404.*by hand"):
        MNIST(tmp_path, download=True)
    assert not list((tmp_path / "MNIST" / "raw").iterdir())


def test_cifar_is_downloaded_and_unpacked(server, tmp_path, monkeypatch):
    images, labels = write_cifar_folder(tmp_path / "source")
    archive = server.folder / CIFAR10.filename
    with tarfile.open(archive, "w:gz") as tar:
        tar.add(tmp_path / "source", "cifar-10-batches-bin")
    monkeypatch.setattr(CIFAR10, "sha256", hashlib.sha256(archive.read_bytes()).hexdigest())

    assert np.array_equal(data.load_images("cifar10").train.images, images[:20])
    test = CIFAR10(tmp_path / "cache", train=False, transform=data.transforms.ToTensor(), download=True)
    assert (test.data.shape, test.targets, test.classes[2]) == ((4, 32, 32, 3), labels[20:].tolist(), "bird")
    np.testing.assert_allclose(test[1][0].numpy(), images[21] / 255, atol=1e-6)
    np.testing.assert_allclose(
        next(iter(data.DataLoader(test, sampler=[1])))[0].numpy(), images[21:22] / 255, atol=1e-6
    )
    assert len(server.requests) == 1
