"""What the commands do. Each takes the parsed arguments, and returns the exit status."""

import csv
import re
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from nn import datasets, storage, training
from nn.architectures import ARCHITECTURES
from nn.datasets.archive import read_inputs
from nn.datasets.images import image_paths, read_images
from nn.objective import Objective
from nn.storage import Model
from nn.training.train import INTERRUPTED
from numopt.backend import Array, to_device, to_numpy
from numopt.verdict import Status

IMAGES_AT_ONCE = 256
_SETTINGS = (
    "loss l2 batch_size sample_size validation patience max_seconds checkpoint checkpoint_seconds "
    "resume kernels device"
)


def train(arguments: Namespace) -> int:
    output = arguments.output and _free_output(arguments)
    data = datasets.load(
        arguments.data, arguments.root, size=arguments.size and tuple(arguments.size)
    )
    y = np.concatenate([data.y_train, data.y_test])
    is_labels = y.size == len(y) and (y.dtype.kind != "f" or np.all(y == y.round()))
    classes = np.unique(y).tolist() if is_labels else None  # so labels may be any numbers, or text
    outputs = y[:1].size if classes is None else len(classes)
    if classes is not None and len(classes) < 2:
        raise ValueError(f"{arguments.data} has fewer than two classes")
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
    if output:
        storage.save(output, net, result.x, result.classes)
        print(f"Saved the model in {output}")
    if result.message == INTERRUPTED.message:
        return 130
    if len(data.y_test):
        model = Model(net, result.x, result.classes)
        _print_score("test ", model, data.x_test, data.y_test, arguments)
    return int(result.status == Status.NOT_FINITE)


def evaluate(arguments: Namespace) -> int:
    model = storage.load(arguments.model)
    shape = model.net.input_shape
    size, channels = ((shape[0], shape[1]), shape[2]) if len(shape) == 3 else (None, None)
    data = datasets.load(arguments.data, arguments.root, size=size, channels=channels)
    has_test = len(data.y_test) > 0
    _print_score("test " * has_test, model, *(data[2:] if has_test else data[:2]), arguments)
    return 0


def predict(arguments: Namespace) -> int:
    model, table = storage.load(arguments.model), csv.writer(sys.stdout, lineterminator="\n")
    outputs = [f"output {i}" for i in range(model.net.outputs)]
    table.writerow(["input", *(outputs if model.classes is None else ["class", "probability"])])
    for names, x in _inputs(map(Path, arguments.inputs), model.net.input_shape):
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
    return 0


def _free_output(arguments: Namespace) -> Path:
    """Refuse now what would otherwise lose the model after the training."""
    output = storage.replaceable(arguments.output)
    if arguments.checkpoint and output == storage.checked_target(arguments.checkpoint):
        raise ValueError("--output and --checkpoint must differ; a checkpoint holds the model too")
    if output.exists() and not (arguments.overwrite or arguments.resume):
        raise FileExistsError(f"{output} exists; pass --overwrite to replace it")
    return output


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


def _inputs(paths: Iterator[Path], shape: tuple[int, ...]) -> Iterator[tuple[list[str], Array]]:
    for path in paths:
        if path.suffix.lower() == ".npz":
            x = read_inputs(path)
            yield [f"{path}[{i}]" for i in range(len(x))], x
            continue
        if len(shape) != 3 or not (files := image_paths(path)):
            raise ValueError(f"{path} holds no inputs of shape {shape}")
        for start in range(0, len(files), IMAGES_AT_ONCE):
            some = files[start : start + IMAGES_AT_ONCE]
            yield list(map(str, some)), read_images(some, (shape[0], shape[1]), shape[2])


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(value, str) and re.match(r"[=+\-@\t\r](?![\d.]+$)", value)
    return f"'{value}" if is_formula else value
