"""The user's own data, from a folder of images for each class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nn.datasets.dataset import Dataset
from numopt.backend import Array

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
TRAIN, TEST = ("train", "training"), ("test", "testing", "val", "valid", "validation")
MAX_BYTES = 2**34


def load_folder(root: Path, size: tuple[int, int] | None, channels: int | None) -> Dataset:
    """root/class/image, or root/train/class/image with root/test. The labels are the names."""
    folders = {path.name.lower(): path for path in _visible(root) if path.is_dir()}
    train, test = (
        next((folders[k] for k in names if k in folders), None) for names in (TRAIN, TEST)
    )
    is_split = train and any(path.is_dir() for path in _visible(train))  # or "train" is a class
    parts = [_labelled(train), _labelled(test)] if is_split else [_labelled(root), []]
    if not parts[0]:
        raise ValueError(f"{root} must hold a folder of images for each class, but has none")
    paths, labels = zip(*parts[0], *parts[1], strict=True)
    x, y, count = read_images(paths, size, channels), np.array(labels), len(parts[0])
    return Dataset(x[:count], y[:count], x[count:], y[count:])


def image_paths(root: Path) -> list[Path]:
    """The images under a folder, in order. Hidden files and other files are left out."""
    if not root.is_dir():
        return [root]
    entries = (path for path in _visible(root) if path.is_dir() or path.suffix.lower() in SUFFIXES)
    return [image for path in entries for image in image_paths(path)]


def read_images(
    paths: Sequence[Path], size: tuple[int, int] | None = None, channels: int | None = None
) -> Array:
    """Images as float32 (N, height, width, channels). They are grey unless any has colour."""
    first = _read(paths[0], size)
    if len(paths) * first.shape[0] * first.shape[1] * 12 > MAX_BYTES:
        raise ValueError(
            f"{len(paths)} images like {paths[0]} take over 16 GiB; give a smaller size"
        )
    x = np.empty((len(paths), *first.shape), np.float32)
    for k, path in enumerate(paths):
        if (image := _read(path, size)).shape != first.shape:
            raise ValueError(
                f"{path} is {image.shape[0]}×{image.shape[1]}, but {paths[0]} is "
                f"{first.shape[0]}×{first.shape[1]}; give a size to resize them all to"
            )
        x[k] = image
    if channels != 3 and all(np.all(image == image[..., :1]) for image in x):
        return x[..., :1].copy()
    return x @ np.array([[0.299], [0.587], [0.114]], x.dtype) if channels == 1 else x


def _read(path: Path, size: tuple[int, int] | None) -> Array:
    """One image as it would be shown: upright, and on white where it is transparent."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
        if image.mode.startswith("I") or image.mode == "F":  # `convert` would clip these at 255
            image, top = image.convert("F"), 1 if image.mode == "F" else 65535
        else:
            white = Image.new("RGBA", image.size, "white")
            image, top = Image.alpha_composite(white, image.convert("RGBA")).convert("RGB"), 255
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read the image {path}: {error}") from error
    if size and size != image.size[::-1]:
        image = image.resize((size[1], size[0]), Image.Resampling.BILINEAR)
    pixels = np.atleast_3d(np.divide(np.asarray(image), top, dtype=np.float32))
    return np.broadcast_to(pixels, (*pixels.shape[:2], 3))


def _labelled(folder: Path | None) -> list[tuple[Path, str]]:
    classes = [path for path in _visible(folder) if path.is_dir()] if folder else []
    return [(image, path.name) for path in classes for image in image_paths(path)]


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
