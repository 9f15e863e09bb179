"""The user's own data, from a folder of images for each class."""

import re
from pathlib import Path

import numpy as np

from nn.datasets.dataset import Dataset
from nn.datasets.images import image_paths, is_hidden, read_images, report_skipped
from nn.notices import counted, notify

# The words that name a part of the data. Of several test sets, the earliest here is taken.
TRAIN = "train", "training", "trainset", "trainingset"
TEST = "test", "testing", "testset", "val", "valid", "validation", "valset", "dev", "eval"


def load_folder(root: Path, size: tuple[int, int] | None, channels: int | None) -> Dataset:
    """Read root/class/image, or root/train/class/image with root/test/class/image.

    Parameters
    ----------
    root : Path
    size, channels
        As for `read_images`.

    Returns
    -------
    Dataset
        The labels are the names of the classes' folders.
    """
    skipped: list[Path] = []
    images = image_paths(root, skipped)
    train_folder, test_folder = _parts(_unwrapped(root))
    train, test = _labelled(images, train_folder), _labelled(images, test_folder)
    if not train:
        raise ValueError(f"{root} must hold a folder of images for each class, but has none")
    report_skipped(skipped)
    if left := [image for image in images if image not in train and image not in test]:
        where = " or ".join(str(folder) for folder in (train_folder, test_folder) if folder)
        notify(f"Skipped {counted(left, 'image')} in no class of {where}, such as {left[0]}.")
    classes = set(train.values())
    if empty := [folder for folder in _folders(train_folder) if folder.name not in classes]:
        notify(f"Skipped {counted(empty, 'folder')} with no images, such as {empty[0]}.")
    if nested := [image for image in train if image.parent.parent != train_folder]:
        notify(
            f"Took the folders of {train_folder} for the classes, and not the subfolders that "
            f"hold {counted(nested, 'image')}, such as {nested[0]}."
        )
    x = read_images([*train, *test], size, channels)
    y, count = np.array([*train.values(), *test.values()]), len(train)
    return Dataset(x[:count], y[:count], x[count:], y[count:])


def _parts(root: Path) -> tuple[Path, Path | None]:
    """The folders that hold the classes of the training set, and of the test set."""
    # A class may be called "train" too, but it holds images where a part holds folders.
    candidates = [folder for folder in _folders(root) if _folders(folder)]
    train, test = (_named(candidates, words) for words in (TRAIN, TEST))
    if not train:
        return root, None
    if len(train) > 1 and train[0].name.lower() not in TRAIN:
        raise ValueError(f"both {train[0]} and {train[1]} may be the training set; give one")
    test = [folder for folder in test if folder != train[0]]
    return _unwrapped(train[0]), _unwrapped(test[0]) if test else None


def _named(folders: list[Path], words: tuple[str, ...]) -> list[Path]:
    """The folders with one of these words in their name, as in seg_train or TrainImages."""
    exact = [folder for word in words for folder in folders if folder.name.lower() == word]
    partial = [folder for word in words for folder in folders if word in _words(folder.name)]
    return list(dict.fromkeys(exact + partial))


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _unwrapped(folder: Path) -> Path:
    """Unpacking an archive often leaves a folder that holds only the folder that was meant."""
    inner = _folders(folder)
    is_wrapper = len(inner) == 1 and _folders(inner[0])
    return _unwrapped(inner[0]) if is_wrapper else folder


def _labelled(images: list[Path], folder: Path | None) -> dict[Path, str]:
    """The class of each image that lies in a subfolder of this folder."""
    if folder is None:
        return {}
    depth = len(folder.parts)
    inside = (image for image in images if image.parts[:depth] == folder.parts)
    return {image: image.parts[depth] for image in inside if len(image.parts) > depth + 1}


def _folders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not is_hidden(path))
