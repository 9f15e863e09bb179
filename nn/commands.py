"""What the commands do."""

import csv
import re
import sys
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from nn import datasets, storage, training
from nn.architectures import ARCHITECTURES
from nn.datasets.archive import read_inputs
from nn.datasets.images import image_paths, read_images, report_skipped
from nn.notices import notify
from nn.objective import Objective
from nn.ranges import count_unfamiliar, pixel_mapping, report_unfamiliar
from nn.storage import Model
from nn.training.train import INTERRUPTED
from nn.trees import Tree
from numopt.backend import Array, to_device, to_numpy
from numopt.verdict import Status

IMAGES_AT_ONCE = 256
FEW_CLASSES = 20  # so few different whole numbers are classes, however seldom each occurs
SHARE_OF_SINGLES = 0.05  # of the different numbers; if more occur only once, they are a quantity
_SETTINGS = (
    "loss l2 batch_size sample_size validation patience max_seconds checkpoint checkpoint_seconds "
    "resume kernels device"
)


def train(arguments: Namespace) -> int:
    """Train a network, save it if asked to, and score it on the test set.

    Parameters
    ----------
    arguments : Namespace

    Returns
    -------
    int
        The exit status.
    """
    output = arguments.output and _free_output(arguments)
    data = datasets.load(
        arguments.data, arguments.root, size=arguments.size and tuple(arguments.size)
    )
    y = np.concatenate([data.y_train, data.y_test])
    classes = _classes(y, arguments)
    outputs = y[:1].size if classes is None else len(classes)
    net = ARCHITECTURES[arguments.net](data.x_train.shape[1:] or (1,), outputs)
    print(
        f"Training {arguments.net} ({net.size:,} weights) on {arguments.data} "
        f"({len(data.y_train):,} examples) by {arguments.method}",
        flush=True,
    )
    started = time.perf_counter()
    result = training.train(
        net,
        data.x_train,
        data.y_train,
        arguments.method,
        arguments.epochs,
        arguments.seed,
        progress=not arguments.no_progress,
        classes=classes,
        options={"learning_rate": arguments.learning_rate},
        **{name: getattr(arguments, name) for name in _SETTINGS.split()},
    )
    seconds = time.perf_counter() - started
    print(f"{result.message}\n{result.nit} iterations in {seconds:.1f} s, loss {result.fun:.4g}")
    model = Model(net, result.x, result.classes, result.input_range)
    if output:
        run = _run_of(arguments.checkpoint) if arguments.checkpoint else None
        storage.write(storage.replaceable(output), model, from_run=run)
        print(f"Saved the model in {output}")
    if result.message == INTERRUPTED.message:
        return 130
    if len(data.y_test):
        _print_score("test ", model, data.x_test, data.y_test, arguments)
    return int(result.status == Status.NOT_FINITE)


def evaluate(arguments: Namespace) -> int:
    """Print the score of a saved model.

    Parameters
    ----------
    arguments : Namespace

    Returns
    -------
    int
        The exit status.
    """
    model = storage.load(arguments.model)
    shape = model.net.input_shape
    size, channels = ((shape[0], shape[1]), shape[2]) if len(shape) == 3 else (None, None)
    data = datasets.load(arguments.data, arguments.root, size=size, channels=channels)
    has_test = len(data.y_test) > 0
    x, y = data[2:] if has_test else data[:2]
    if not _is_own_arrays(arguments.data):
        x = pixel_mapping(model)(x)
    report_unfamiliar(count_unfamiliar(model, x), len(x), model)
    if model.classes is None and y.dtype.kind == "U":  # each output's label is its index
        model = Model(model.net, model.w, _indices_if_named(y, model.net.outputs))
    _print_score("test " * has_test, model, x, y, arguments)
    return 0


def predict(arguments: Namespace) -> int:
    """Print a saved model's prediction for each input, as CSV.

    Parameters
    ----------
    arguments : Namespace

    Returns
    -------
    int
        The exit status.
    """
    model, table = storage.load(arguments.model), csv.writer(sys.stdout, lineterminator="\n")
    outputs = [f"output {i}" for i in range(model.net.outputs)]
    table.writerow(["input", *(outputs if model.classes is None else ["class", "probability"])])
    count = unfamiliar = 0
    for names, x in _inputs(map(Path, arguments.inputs), model):
        count, unfamiliar = count + len(x), unfamiliar + count_unfamiliar(model, x)
        for name, z in zip(
            names,
            to_numpy(model.predict(to_device(x, arguments.device))).reshape(len(x), len(outputs)),
            strict=True,
        ):
            if model.classes is None:
                table.writerow([_inert(name), *z])
            else:
                label = _inert(model.classes[z.argmax()])
                table.writerow([_inert(name), label, f"{softmax(z).max():.4f}"])
    report_unfamiliar(unfamiliar, count, model)
    return 0


def _classes(y: Array, arguments: Namespace) -> Sequence[Any] | None:
    """The classes, which may be any whole numbers or text; or None for regression."""
    if arguments.resume and _exists(arguments.checkpoint):
        return storage.load(arguments.checkpoint).classes
    if y.size != len(y) or (y.dtype.kind == "f" and np.any(y != y.round())):
        return None
    values, counts = np.unique(y, return_counts=True)
    if y.dtype.kind in "iuf" and _is_own_arrays(arguments.data):
        if arguments.loss is None:
            # Examples share their class, but many values of a quantity occur only once.
            is_quantity = len(values) > FEW_CLASSES and np.mean(counts == 1) > SHARE_OF_SINGLES
            kind, other = ("a quantity", "cross_entropy") if is_quantity else ("classes", "mse")
            notify(
                f"Took the {len(values):,} different whole numbers in y for {kind}; "
                f"if they are not, pass --loss {other}."
            )
        else:
            is_quantity = arguments.loss == "mse"
        if is_quantity:
            return None
    if len(values) < 2:
        raise ValueError(f"{arguments.data} has fewer than two classes")
    return values.tolist()


def _indices_if_named(labels: Array, outputs: int) -> tuple[int, ...] | None:
    is_index = (label.isdecimal() and int(label) < outputs for label in np.unique(labels))
    return tuple(range(outputs)) if outputs > 1 and all(is_index) else None


def _is_own_arrays(data: str) -> bool:
    return not datasets.known_name(data) and not Path(data).expanduser().is_dir()


def _exists(path: str | None) -> bool:
    return path is not None and Path(path).expanduser().exists()


def _free_output(arguments: Namespace) -> Path:
    """Refuse now what would otherwise lose the model after the training."""
    output = storage.replaceable(arguments.output)
    if arguments.checkpoint and output == storage.checked_target(arguments.checkpoint):
        raise ValueError("--output and --checkpoint must differ; a checkpoint holds the model too")
    if output.exists() and not (arguments.overwrite or _is_of_resumed_run(output, arguments)):
        raise FileExistsError(f"{output} exists; pass --overwrite to replace it")
    return output


def _is_of_resumed_run(output: Path, arguments: Namespace) -> bool:
    """Whether a model came from the very run that is to go on, so that nothing is lost with it."""
    if not (arguments.resume and _exists(arguments.checkpoint) and output.stat().st_size):
        return False
    header, arrays = storage.read(output)
    has_same_weights = np.array_equal(arrays["w"], storage.load(arguments.checkpoint).w)
    return has_same_weights or header.get("from_run") == _run_of(arguments.checkpoint)


def _run_of(checkpoint: str) -> Tree:
    """The settings that tell a checkpoint's run from all others."""
    return storage.read(Path(checkpoint).expanduser())[0].get("training", {}).get("run", {})


def _print_score(label: str, model: Model, x: Array, y: Array, arguments: Namespace) -> None:
    objective = Objective(
        model.net,
        x,
        y,
        kernels=getattr(arguments, "kernels", None),
        classes=model.classes,
        device=arguments.device,
    )
    loss, _, accuracy = objective.measure(model.w, with_gradient=False)
    is_classes = objective.targets.is_classes
    print(f"{label}accuracy: {accuracy:.2%}" if is_classes else f"{label}squared error: {loss:.4g}")


def _inputs(paths: Iterator[Path], model: Model) -> Iterator[tuple[list[str], Array]]:
    shape, skipped = model.net.input_shape, list[Path]()
    mapping = cache(partial(pixel_mapping, model))
    for path in paths:
        if path.suffix.lower() == ".npz":
            x = read_inputs(path)
            yield [f"{path}[{i}]" for i in range(len(x))], x
            continue
        files = image_paths(path, skipped)
        if len(shape) != 3 or not files:
            raise ValueError(
                f"{path} holds no inputs of shape {shape}; give an .npz file with an array x"
                + ", image files or a folder of them" * (len(shape) == 3)
            )
        for start in range(0, len(files), IMAGES_AT_ONCE):
            some = files[start : start + IMAGES_AT_ONCE]
            images = read_images(some, (shape[0], shape[1]), shape[2])
            yield list(map(str, some)), mapping()(images)
    report_skipped(skipped)


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(value, str) and re.match(r"[=+\-@\t\r](?![\d.]+$)", value)
    return f"'{value}" if is_formula else value
