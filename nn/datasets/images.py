"""Finding image files, and reading them as they would be shown."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from nn.notices import counted, notify
from numopt.backend import Array

MAX_BYTES = 2**34
WHITE_OF_16_BITS = 65535
# Pillow recognises these, but has no pixels for them or needs another program to draw them.
NOT_DECODED = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}


def image_paths(root: Path, skipped: list[Path]) -> list[Path]:
    """The images under a folder, in order. Hidden files and all others are added to `skipped`."""
    if not root.is_dir():
        return [root]
    images = []
    for path in sorted(root.iterdir()):
        if is_hidden(path) or not (path.is_dir() or _is_image(path)):
            skipped += files_under(path)
        else:
            images += image_paths(path, skipped)
    return images


def is_hidden(path: Path) -> bool:
    """Whether a file manager would hide this file or folder."""
    return path.name.startswith((".", "__MACOSX"))


def files_under(path: Path) -> list[Path]:
    """All files in a folder and its subfolders; or the file itself."""
    return [file for file in path.rglob("*") if not file.is_dir()] if path.is_dir() else [path]


def report_skipped(files: Sequence[Path]) -> None:
    """Say how many files were left out as hidden or as no images, and of which kinds."""
    if files:
        kinds = Counter(file.suffix.lower() or file.name for file in files).most_common()
        listed = ", ".join(f"{count:,} {kind}" for kind, count in kinds[:5])
        listed += ", …" * (len(kinds) > 5)
        notify(f"Skipped {counted(files, 'file')}, hidden or not images: {listed}.")


def read_images(
    paths: Sequence[Path], size: tuple[int, int] | None = None, channels: int | None = None
) -> Array:
    """Read image files into one array.

    Parameters
    ----------
    paths : sequence of Path
    size : (height, width), optional
        What to resize them to. Without it, they must all be of one size.
    channels : {1, 3}, optional
        By default they are grey unless any has colour.

    Returns
    -------
    ndarray of float32, shape (N, height, width, channels)
    """
    if channels not in (None, 1, 3):
        raise ValueError(f"image files give 1 or 3 channels, not {channels}; use an .npz file")
    first, _ = _read(paths[0], size)
    if len(paths) * first.shape[0] * first.shape[1] * 12 > MAX_BYTES:
        raise ValueError(
            f"{len(paths)} images like {paths[0]} take over 16 GiB; give a smaller size"
        )
    x, animated = np.empty((len(paths), *first.shape), np.float32), []
    for k, path in enumerate(paths):
        image, has_more_frames = _read(path, size)
        if image.shape != first.shape:
            raise ValueError(
                f"{path} is {image.shape[0]}×{image.shape[1]}, but {paths[0]} is "
                f"{first.shape[0]}×{first.shape[1]}; give a size to resize them all to"
            )
        x[k] = image
        if has_more_frames:
            animated.append(path)
    if animated:
        notify(f"Read only the first frame of {counted(animated, 'file')}, such as {animated[0]}.")
    if channels != 3 and all(np.all(image == image[..., :1]) for image in x):
        return x[..., :1].copy()
    return x @ np.array([[0.299], [0.587], [0.114]], x.dtype) if channels == 1 else x


def _read(path: Path, size: tuple[int, int] | None) -> tuple[Array, bool]:
    """An image upright and in three channels, and whether its file has more frames."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path, formats=_formats()) as file:
            image, white = _opaque(ImageOps.exif_transpose(file))
            has_more_frames = getattr(file, "is_animated", False)
    except MemoryError:
        raise
    except Exception as error:  # each of Pillow's decoders has its own way to report damage
        raise ValueError(f"cannot read the image {path}: {error}") from error
    if size and size != image.size[::-1]:
        image = image.resize((size[1], size[0]), Image.Resampling.BILINEAR)
    pixels = np.atleast_3d(np.divide(np.asarray(image), white, dtype=np.float32))
    return np.broadcast_to(pixels, (*pixels.shape[:2], 3)), has_more_frames


def _opaque(image: Any) -> tuple[Any, int]:
    """The image on white where it is transparent, and the value that stands for white."""
    from PIL import Image

    if not image.mode.startswith(("I", "F")):
        background = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(background, image.convert("RGBA")).convert("RGB"), 255
    values = np.asarray(image, np.float32)  # converting these modes to RGB would clip them at 255
    if not np.isfinite(values).all():
        raise ValueError("it holds NaN or infinity")
    if image.mode != "F" and np.abs(values).max() > WHITE_OF_16_BITS:
        raise ValueError(
            "its integers need more than 16 bits, so nothing says which value is white; "
            "save such images in floating point, or in an .npz file"
        )
    return Image.fromarray(values), 1 if image.mode == "F" else WHITE_OF_16_BITS


def _is_image(path: Path) -> bool:
    """By its suffix, so that a damaged image is reported and not skipped; or by its content."""
    from PIL import Image

    if Image.registered_extensions().get(path.suffix.lower()) in _formats():
        return True
    try:
        with Image.open(path, formats=_formats()):
            return True
    except (OSError, ValueError):
        return False


@cache
def _formats() -> list[str]:
    from PIL import Image

    Image.init()
    return [name for name in Image.ID if name not in NOT_DECODED]
