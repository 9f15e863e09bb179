import gzip
import hashlib
import io
import struct
import tarfile
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import nn
from nn.datasets import cifar, mnist

IMAGES, LABELS = np.arange(0, 240, 10, np.uint8).reshape(2, 3, 4), np.array([7, 1], np.uint8)


def idx(array):
    return struct.pack(f">2xBB{array.ndim}I", 8, array.ndim, *array.shape) + array.tobytes()


def write_mnist(folder, separator="-", zipped=True):
    folder.mkdir(parents=True, exist_ok=True)
    for name in mnist.FILES:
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
        (b"<html>Not found</html>", "not a 3-D IDX file"),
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


def test_the_two_idx_sets_are_not_mistaken_for_each_other(tmp_path):
    write_mnist(tmp_path)
    (tmp_path / "train-labels-idx1-ubyte.gz").write_bytes(idx(np.uint8(mnist.MNIST.first_labels)))
    with pytest.raises(ValueError, match="another data set than Fashion-MNIST"):
        nn.datasets.load("fashion-mnist", tmp_path)
    write_mnist(tmp_path / "FashionMNIST" / "raw")
    assert_array_equal(nn.datasets.load("Fashion_MNIST", tmp_path).y_train, LABELS)


PHOTO = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)


def write_cifar(folder, packed):
    batches = folder / "cifar-10-batches-bin"
    batches.mkdir(parents=True)
    for label, name in enumerate(cifar.BATCHES):
        (batches / name).write_bytes(bytes([label]) + PHOTO.transpose(2, 0, 1).tobytes())
    if packed:
        with tarfile.open(folder / "cifar-10-binary.tar.gz", "w:gz") as archive:
            archive.add(batches, batches.name)
        batches.rename(folder / "elsewhere")


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("folder", [".", "cifar10"])
def test_cifar_as_users_keep_it(tmp_path, packed, folder):
    write_cifar(tmp_path / folder, packed)
    data = nn.datasets.load("cifar10", tmp_path)
    assert_array_equal(np.r_[data.y_train, data.y_test], range(6))
    assert_allclose(data.x_test[0], PHOTO / 255, rtol=1e-6)


@pytest.mark.parametrize("name", ["cifar-10-binary.tar.gz", "cifar-10-batches-bin/test_batch.bin"])
def test_truncated_cifar_is_refused_by_name(tmp_path, name):
    write_cifar(tmp_path, packed=name.endswith("gz"))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:2000])
    with pytest.raises(ValueError, match=f"{name} is truncated"):
        nn.datasets.load("cifar10", tmp_path)


def test_real_cifar(data_root):
    data = nn.datasets.load("cifar10", data_root)
    assert_array_equal(data.y_train[:5], [6, 9, 9, 4, 1])
    assert_allclose(data.x_train.mean(axis=(0, 1, 2)), [0.4914, 0.4822, 0.4465], atol=0.005)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A local server of `tmp_path`, with an empty download cache."""
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.delenv("NUMOPT_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    with server:
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


@pytest.mark.parametrize("source", [mnist.MNIST, mnist.FASHION_MNIST], ids=lambda s: s.name)
def test_idx_downloads_are_checked(tmp_path, monkeypatch, mirror, source):
    write_mnist(tmp_path)
    monkeypatch.setattr(source, "mirror", mirror)
    monkeypatch.setattr(source, "packaged", None)
    with pytest.raises(ValueError, match="MD5"):
        nn.datasets.load(source.name)
    monkeypatch.setattr(source, "md5", [md5(tmp_path / f"{name}.gz") for name in mnist.FILES])
    assert_array_equal(nn.datasets.load(source.name).y_test, LABELS)


def test_the_cifar_download_is_checked(tmp_path, monkeypatch, mirror):
    write_cifar(tmp_path, packed=True)
    monkeypatch.setattr(cifar, "URL", f"{mirror}cifar-10-binary.tar.gz")
    with pytest.raises(ValueError, match="MD5"):
        nn.datasets.load("cifar10")
    monkeypatch.setattr(cifar, "MD5", md5(tmp_path / "cifar-10-binary.tar.gz"))
    assert_array_equal(nn.datasets.load("cifar10").y_test, [5])


def test_own_arrays(tmp_path):
    np.savez(tmp_path / "own.npz", X=IMAGES, y=["b", "a"])
    data = nn.datasets.load(tmp_path / "own.npz")
    assert_allclose(data.x_train, IMAGES[..., None] / 255, rtol=1e-6)
    assert (list(data.y_train), data.classes, data.x_test.shape) == (["b", "a"], 2, (0, 3, 4, 1))


def test_bad_archives_are_refused_by_name(tmp_path):
    path, header = tmp_path / "own.npz", io.BytesIO()

    def refused(cause):
        with pytest.raises(ValueError, match=f"own.npz.*{cause}"):
            nn.datasets.load(path)

    np.savez(path, x=IMAGES, y=np.array([{}, {}]))
    refused("pickles are never opened")
    np.savez(path, pictures=IMAGES)
    refused("holds pictures")
    path.write_bytes(path.read_bytes()[:-30])
    refused("truncated")
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    refused("claims 8,000,000,000,000 bytes")


@pytest.mark.filterwarnings("ignore::nn.DataWarning")
def test_a_folder_of_images_as_people_save_them(tmp_path):
    grey, turned = IMAGES[0], Image.Exif()
    turned[0x0112] = 6  # stored on its side, as cameras do
    forms = {
        "a.png": (Image.fromarray(grey), {}),
        "b.PNG": (Image.fromarray(grey).convert("RGBA"), {}),
        "c.png": (Image.fromarray(grey).convert("P"), {}),
        "d.png": (Image.fromarray(grey.astype(np.uint16) * 257), {}),
        "e.png": (Image.fromarray(np.rot90(grey)), {"exif": turned}),
        "f.bmp": (Image.fromarray(grey).convert("RGB"), {}),
    }
    for folder in "train/émus", "train/cats", "test/cats":
        (tmp_path / folder).mkdir(parents=True)
        for name, (image, settings) in forms.items():
            image.save(tmp_path / folder / name, **settings)
        for junk in ".DS_Store", "._a.png", "Thumbs.db":
            (tmp_path / folder / junk).write_bytes(b"junk")
    with pytest.warns(nn.DataWarning, match="Skipped 9 files"):
        data = nn.datasets.load(tmp_path)
    assert_allclose(data.x_train, np.broadcast_to(grey[..., None] / 255, (12, 3, 4, 1)), rtol=1e-6)
    assert [*data.y_train, *data.y_test] == 6 * ["cats"] + 6 * ["émus"] + 6 * ["cats"]

    Image.fromarray(PHOTO).save(tmp_path / "test/cats/large.jpg")
    with pytest.raises(ValueError, match=r"large.jpg is 32×32.*give a size"):
        nn.datasets.load(tmp_path)
    assert nn.datasets.load(tmp_path, size=(8, 6)).x_test.shape == (7, 8, 6, 3)
    (tmp_path / "test/cats/large.jpg").write_bytes(b"junk")
    with pytest.raises(ValueError, match=r"cannot read the image .*large.jpg"):
        nn.datasets.load(tmp_path)


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(ValueError, match="'digits', 'mnist'"):
        nn.datasets.load("imagenet")


def write_images(root, *names, pixels=IMAGES[0]):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / name)


def test_every_image_that_pillow_reads_is_kept(tmp_path):
    write_images(tmp_path, "a/1.jfif", "b/1.tga", "c/1.pcx", "d/1.png")
    (tmp_path / "d/1.png").rename(tmp_path / "d/no suffix")
    assert list(nn.datasets.load(tmp_path).y_train) == list("abcd")


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("seg_train", "seg_test"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("TrainImages", "VAL2017"),
        ("pets/training_set", "pets/test_set"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_the_parts_of_a_set_are_not_its_classes(tmp_path, train, test):
    write_images(tmp_path, f"{train}/cat/1.png", f"{train}/dog/1.png", f"{test}/dog/1.png")
    data = nn.datasets.load(tmp_path)
    assert (list(data.y_train), list(data.y_test)) == (["cat", "dog"], ["dog"])


def test_a_class_may_be_called_train(tmp_path):
    write_images(tmp_path, "train/1.png", "test_tube/1.png")
    assert list(nn.datasets.load(tmp_path).y_train) == ["test_tube", "train"]


def test_all_that_is_skipped_or_guessed_is_stated_with_its_count(tmp_path):
    kept = "train/a/1.png", "train/a/more/2.png", "train/b/1.png", "test/a/1.png"
    write_images(tmp_path, *kept, "val/a/1.png", "train/loose.png", "train/a/.cache/1.png")
    for name in "train/c/notes.txt", "train/a/labels.txt", "train/a/weights.h5":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("text")
    frames = [Image.fromarray(image) for image in IMAGES]
    frames[0].save(tmp_path / "train/b/stack.tif", save_all=True, append_images=frames[1:])
    with pytest.warns(nn.DataWarning) as caught:
        assert list(nn.datasets.load(tmp_path).y_train) == list("aabb")
    starts = "4 files, hidden or not images: 2 .txt", "2 images in no class", "1 folder with no"
    for line, text in zip(caught, [*starts, "hold 1 image", "first frame of 1 file"], strict=True):
        assert text in str(line.message)


def test_unused_arrays_are_stated(tmp_path):
    np.savez(tmp_path / "own.npz", x=IMAGES, y=LABELS, x_val=IMAGES, y_val=LABELS)
    with pytest.warns(nn.DataWarning, match="2 arrays.*x_val, y_val"):
        nn.datasets.load(tmp_path / "own.npz")


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "<i4"])
def test_sixteen_bits_are_kept_whole(tmp_path, dtype):
    pixels = np.array([[0, 1, 256, 65535]], dtype)
    write_images(tmp_path, "a/1.tif", pixels=pixels)
    assert_allclose(nn.datasets.load(tmp_path).x_train[0, ..., 0], pixels / 65535, rtol=1e-6)


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [(np.int32([[65536]]), "more than 16 bits"), (np.float32([[np.nan]]), "NaN")],
)
def test_pixels_without_a_meaning_are_refused_by_name(tmp_path, pixels, cause):
    write_images(tmp_path, "a/1.tif", pixels=pixels)
    with pytest.raises(ValueError, match=f"1.tif.*{cause}"):
        nn.datasets.load(tmp_path)


@pytest.mark.parametrize("suffix", ["ppm", "png", "bmp", "jpg", "gif"])
@pytest.mark.parametrize("length", [0, 10, 700])
def test_a_truncated_image_is_named(tmp_path, suffix, length):
    write_images(tmp_path, f"a/cut.{suffix}", pixels=PHOTO)
    path = tmp_path / f"a/cut.{suffix}"
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(ValueError, match=f"cannot read the image .*cut.{suffix}"):
        nn.datasets.load(tmp_path)
