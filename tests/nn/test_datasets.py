import gzip
import hashlib
import struct
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nn
from nn.datasets import mnist

IMAGES, LABELS = np.arange(0, 240, 10, np.uint8).reshape(2, 3, 4), np.array([7, 1], np.uint8)


def idx(array):
    return struct.pack(f">2xBB{array.ndim}I", 8, array.ndim, *array.shape) + array.tobytes()


def write_mnist(folder, separator="-", zipped=True):
    folder.mkdir(parents=True, exist_ok=True)
    for name in mnist.MD5:
        content = idx(IMAGES if "images" in name else LABELS)
        name = name.replace("-idx", f"{separator}idx") + ".gz" * zipped
        (folder / name).write_bytes(gzip.compress(content) if zipped else content)


def test_digits_hold_out_a_fixed_shuffled_fifth():
    data = nn.datasets.load("digits")
    assert (data.x_train.shape, data.x_test.shape) == ((1438, 8, 8, 1), (359, 8, 8, 1))
    assert (data.x_train.dtype, data.x_train.min(), data.x_train.max()) == (np.float32, 0, 1)
    assert_array_equal(data.y_test[:8], [2, 8, 2, 6, 6, 7, 1, 9])
    assert not {image.tobytes() for image in data.x_test} & {x.tobytes() for x in data.x_train}


def test_real_mnist(data_root):
    data = nn.datasets.load("mnist")
    assert (data.x_train.shape, data.x_test.shape) == ((60000, 28, 28, 1), (10000, 28, 28, 1))
    assert_array_equal(data.y_train[:5], [5, 0, 4, 1, 9])
    assert_allclose(data.x_train.mean(), 0.1307, atol=1e-4)


@pytest.mark.parametrize(
    ("folder", "separator", "zipped"),
    [(".", "-", True), ("mnist", ".", False), ("MNIST/raw", "-", False)],
)
def test_mnist_as_users_keep_it(tmp_path, folder, separator, zipped):
    write_mnist(tmp_path / folder, separator, zipped)
    data = nn.datasets.load("MNIST", str(tmp_path))
    assert_allclose(data.x_test, IMAGES[..., None] / 255, rtol=1e-6)
    assert_array_equal(data.y_train, LABELS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(idx(IMAGES)[:-1]), "is truncated"),
        (gzip.compress(idx(IMAGES))[:-12], "truncated or damaged"),
        (b"<html>Not found</html>", "truncated or damaged"),
        (gzip.compress(idx(IMAGES.ravel())), "not a 3-D IDX file"),
        (gzip.compress(struct.pack(">2xBB3I", 8, 3, 2**31, 2**20, 28)), "over 2 GiB"),
        (gzip.compress(idx(IMAGES[:1])), "holds 1 images"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, cause):
    write_mnist(tmp_path)
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(ValueError, match=f"t10k-images.*{cause}"):
        nn.datasets.load("mnist", tmp_path)


def test_downloads_are_checked(tmp_path, monkeypatch):
    write_mnist(tmp_path)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.delenv("NUMOPT_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setattr(mnist, "MIRROR", f"http://127.0.0.1:{server.server_port}/")
    with server:
        with pytest.raises(ValueError, match="MD5"):
            nn.datasets.load("mnist")
        for name in mnist.MD5:
            digest = hashlib.md5((tmp_path / f"{name}.gz").read_bytes()).hexdigest()
            monkeypatch.setitem(mnist.MD5, name, digest)
        assert_array_equal(nn.datasets.load("mnist").y_test, LABELS)
        server.shutdown()


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(ValueError, match="'digits', 'mnist'"):
        nn.datasets.load("imagenet")
