"""The user's own data, from an .npz file."""

from pathlib import Path

from nn.datasets.dataset import Dataset, from_bytes
from nn.notices import counted, notify
from nn.npz import read_npz
from numopt.backend import Array

_NAMES = ("x_train", "y_train"), ("x", "y"), ("images", "labels"), ("arr_0", "arr_1")


def load_npz(path: Path) -> Dataset:
    """Arrays named x_train and y_train, with x_test and y_test if there are any; or x and y."""
    arrays = _arrays(path)
    names = next((pair for pair in _NAMES if arrays.keys() >= set(pair)), None)
    if names is None or ("x_test" in arrays) != ("y_test" in arrays):
        raise ValueError(
            f"{path} must hold x and y, or x_train and y_train with or without x_test and y_test, "
            f"but it holds {', '.join(arrays) or 'nothing'}"
        )
    x, y = (arrays[name] for name in names)
    if x.ndim == 0 or y.ndim == 0:
        raise ValueError(f"{path} holds a single number where it needs one entry per example")
    parts = (x, y), (arrays.get("x_test", x[:0]), arrays.get("y_test", y[:0]))
    for x, y in parts:
        if x.shape[:1] != y.shape[:1]:
            raise ValueError(f"{path} has inputs of shape {x.shape}, but labels of shape {y.shape}")
    if unused := sorted(arrays.keys() - {*names, "x_test", "y_test"}):
        notify(f"Skipped {counted(unused, 'array')} in {path}: {', '.join(unused)}.")
    return Dataset(as_inputs(parts[0][0]), parts[0][1], as_inputs(parts[1][0]), parts[1][1])


def read_inputs(path: Path) -> Array:
    """The inputs in a file that may have no labels: its test set, if it has one."""
    arrays = _arrays(path)
    names = ["x_test", *(x for x, _ in _NAMES), *(arrays if len(arrays) == 1 else ())]
    if (name := next((name for name in names if name in arrays), None)) is None:
        raise ValueError(f"{path} has no array named x; it holds {', '.join(arrays) or 'nothing'}")
    if others := [other for other in names if other in arrays and other != name]:
        notify(f"Used the {len(arrays[name]):,} inputs of {name} in {path}, and not {others[0]}.")
    return as_inputs(arrays[name])


def _arrays(path: Path) -> dict[str, Array]:
    with path.open("rb") as file:
        if file.read(2) != b"PK" and path.suffix.lower() != ".npz":
            raise ValueError(
                f"{path} is neither an .npz file nor a folder of images, which are the formats "
                "that are read. Save a table with np.savez('data.npz', x=features, y=targets)"
            )
    return {name.lower(): array for name, array in read_npz(path).items()}


def as_inputs(x: Array) -> Array:
    """Bytes scaled to [0, 1], and grey images with a channel axis."""
    x = from_bytes(x) if x.dtype == "uint8" else x
    return x[..., None] if x.ndim == 3 else x
