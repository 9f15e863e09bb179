"""Saved models. A checkpoint is a model file with more in it.

A file is an .npz archive. Its entry "header" is JSON: the format and its version, the network, the
classes, the range of the inputs, and trees in which {"array": name} stands for another entry. The
weights are the entry "w".
"""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nn import layers as built_in
from nn.layers import Layer
from nn.network import Sequential
from nn.npz import read_npz, write_npz
from nn.trees import Tree, tree_map
from numopt.backend import Array, is_array, namespace, to_numpy

FORMAT, VERSION = "numopt-nn", 2


class _Fields(NamedTuple):
    net: Sequential
    w: Array
    classes: tuple[Any, ...] | None


class Model(_Fields):
    """A network with its weights. It unpacks as ``net, w, classes``.

    Parameters
    ----------
    net : Sequential
    w : Array
        The weights.
    classes : sequence, optional
        The label of each output, unless that is its index.
    input_range : (float, float), optional
        The least and the greatest input in training.
    """

    input_range: tuple[float, float] | None = None

    def __new__(
        cls,
        net: Sequential,
        w: Array,
        classes: Sequence[Any] | None = None,
        input_range: Sequence[float] | None = None,
    ) -> "Model":
        model = super().__new__(cls, net, w, None if classes is None else tuple(classes))
        if input_range is not None:
            if np.shape(input_range) != (2,):
                raise ValueError(f"input_range must be (least, greatest), not {input_range!r}")
            model.input_range = float(input_range[0]), float(input_range[1])
        return model

    def predict(self, x: Any) -> Array:
        """The outputs, before any softmax.

        Parameters
        ----------
        x : array_like
            Bytes stand for [0, 1], unless the model was trained on larger numbers.

        Returns
        -------
        Array
        """
        x = self.net.check_inputs(x)
        if x.dtype == namespace(x).uint8 and self.input_range and self.input_range[1] > 1:
            x = namespace(x).astype(x, namespace(x).float32)  # it has not seen [0, 1] in training
        return self.net.predict(self.w, x)

    def classify(self, x: Any) -> Array:
        """The label of each example's largest output.

        Parameters
        ----------
        x : array_like

        Returns
        -------
        ndarray, shape (N,)
        """
        outputs = to_numpy(self.predict(x))
        indices = outputs.reshape(len(outputs), self.net.outputs).argmax(axis=1)
        return indices if self.classes is None else np.array(self.classes)[indices]


def save(
    path: str | os.PathLike[str],
    net: Sequential,
    w: Array,
    classes: Sequence[Any] | None = None,
    input_range: tuple[float, float] | None = None,
) -> None:
    """Write a model to exactly this path, atomically. It may replace a model, but no other file.

    Parameters
    ----------
    path : path
    net : Sequential
    w : Array
        The weights.
    classes : sequence, optional
        The label of each output, as in the result of `train`.
    input_range : (float, float), optional
        The least and the greatest input, as in the result of `train`. The command line brings image
        files to this range.
    """
    write(replaceable(path), Model(net, w, classes, input_range))


def replaceable(path: str | os.PathLike[str]) -> Path:
    """A path that a model can be saved to."""
    path = checked_target(path)
    if path.exists() and path.stat().st_size:
        try:
            is_model = "training" not in read(path)[0]
        except ValueError:
            is_model = False
        if not is_model:
            raise FileExistsError(f"{path} is a checkpoint or another file, so it is not replaced")
    return path


def load(path: str | os.PathLike[str], custom_layers: Iterable[type[Layer]] = ()) -> Model:
    """Read a model or a checkpoint.

    Parameters
    ----------
    path : path
    custom_layers : iterable of type
        The classes of your own that the network uses.

    Returns
    -------
    Model
    """
    header, arrays = read(path := Path(path).expanduser())
    known = {name: getattr(built_in, name) for name in built_in.__all__}
    known |= {layer.__name__: layer for layer in custom_layers}
    try:
        description, classes, w = header["network"], header["classes"], arrays["w"]
        if missing := [a["type"] for a in description["layers"] if a["type"] not in known]:
            raise ValueError(f"it has a layer {missing[0]}; pass that class in custom_layers")
        layers = [known[a["type"]](**a["settings"]) for a in description["layers"]]
        net = Sequential(layers, description["input_shape"])
        net.unflatten(net.check_weights(w, w))
        return Model(net, w, classes, header.get("input_range"))  # format 1 has no range
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"cannot load the model in {path}: {error}") from error


def checked_target(path: str | os.PathLike[str]) -> Path:
    """A path that a file can be written to."""
    path = Path(path).expanduser().resolve()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; give the name of a file")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: its folder is read-only")
    return path


def describe(net: Sequential) -> Tree:
    """The network in JSON's types. A layer is its class, and the arguments that made it."""

    def settings(layer: Layer) -> dict[str, Any]:
        names = [f.name for f in fields(layer) if f.init] if is_dataclass(layer) else vars(layer)
        return {name: getattr(layer, name) for name in names if not name.startswith("_")}

    layers = [{"type": type(layer).__name__, "settings": settings(layer)} for layer in net.layers]
    return json.loads(
        json.dumps({"input_shape": net.input_shape, "layers": layers}, default=_plain)
    )


def write(path: Path, model: Model, **trees: Tree) -> None:
    """Write a model, with any further trees."""
    net, w, classes = model
    net.unflatten(w := to_numpy(w))
    if classes is not None and len(classes) != net.outputs:
        raise ValueError(f"there are {len(classes)} classes for {net.outputs} outputs")
    arrays = {"w": net.check_weights(w, w)}

    def set_aside(leaf: Any) -> Any:
        if not is_array(leaf):
            return leaf
        arrays[name := f"array{len(arrays)}"] = to_numpy(leaf)
        return {"array": name}

    header = {"format": FORMAT, "version": VERSION, "network": describe(net), "classes": classes}
    header["input_range"] = model.input_range
    text = json.dumps(header | tree_map(set_aside, trees), default=_plain)
    write_npz(path, {"header": np.array(text), **arrays})


def read(path: Path) -> tuple[Tree, dict[str, Array]]:
    """The header, with its arrays back in place; and all arrays by name."""
    arrays = read_npz(path)
    try:
        header = json.loads(
            str(arrays["header"]),
            object_hook=lambda entry: arrays[entry["array"]] if list(entry) == ["array"] else entry,
        )
        kind, version = header["format"], header["version"]
    except (KeyError, TypeError, json.JSONDecodeError):
        kind = version = None
    if kind != FORMAT:
        raise ValueError(f"{path} is not a model or a checkpoint of nn")
    if version not in range(1, VERSION + 1):
        raise ValueError(
            f"{path} has format version {version}, but this release reads 1 to {VERSION}"
        )
    return header, arrays


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise ValueError(f"{value!r} cannot be saved: settings must be numbers, text or lists of them")
