"""Files of format 1 open, predict and resume as they did in the release that wrote them.

That release (commit 493de5c) ran each of `RUNS` for 2 epochs to write the checkpoints in format_1/.
expected.npz holds its predictions from them, and the weights that it reached after 4 epochs.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nn

FOLDER = Path(__file__).with_name("format_1")
CNN = nn.Sequential(
    [nn.Conv2D(3, stride=2), nn.Sigmoid(), nn.AvgPool2D(2, 1), nn.Dense(3)], input_shape=(6, 6, 1)
)
MLP = nn.mlp(3, 2, hidden=[5], activation="tanh")
IMAGES = np.random.RandomState(0).rand(300, 6, 6, 1).astype(np.float32)
LABELS = np.array(["=a", "b", "ç"])[IMAGES[:, 0, :3, 0].argmax(axis=1)]
TABLE = IMAGES[:, 0, :3, 0].astype(float)
TARGETS = TABLE[:, :2] * [50, 1] + 7
FEW_PRODUCTS = {"sample_size": 40, "options": {"max_products": 3}}
BATCHES = {"batch_size": 100}
RASH = {"initial_damping": 1e-5, "forcing": 1e-6}  # its first steps are rejected
WARM = {"warm_start": True, "forcing": "quadratic"}

RUNS = {
    "images": (CNN, IMAGES, LABELS, {"validation": 0.2, "patience": 9}),
    "bytes": (CNN, (255 * IMAGES).astype(np.uint8), LABELS, {"method": "adam"}),
    "floats-to-255": (CNN, 255 * IMAGES, LABELS, {}),
    "table": (MLP, TABLE, TARGETS, {"validation": (TABLE[:9], TARGETS[:9])}),
    "table-in-units": (MLP, TABLE * [1, 900, 0.1] + 3, TARGETS, {}),
    "own-start": (MLP, TABLE, TARGETS, {"w0": np.linspace(-1, 1, MLP.size), "l2": 0.01}),
    "l-bfgs": (CNN, IMAGES, LABELS, {"method": "l-bfgs"}),
    "newton-cg": (CNN, IMAGES, LABELS, {"method": "newton-cg", **FEW_PRODUCTS}),
    "trust-ncg": (CNN, IMAGES, LABELS, {"method": "trust-ncg", **FEW_PRODUCTS}),
    "hessian-free": (CNN, IMAGES, LABELS, {"method": "hessian-free", **FEW_PRODUCTS}),
    "cg": (MLP, TABLE, TARGETS, {"method": "cg"}),
    "genetic": (MLP, TABLE, TARGETS, {"method": "genetic"}),
    "short-memory": (
        MLP,
        TABLE,
        TARGETS,
        {**BATCHES, "method": "l-bfgs", "options": {"maxcor": 3}},
    ),
    "lm-rejecting": (MLP, TABLE, TARGETS, {"method": "lm", "options": RASH}),
    "warm-start": (MLP, TABLE, TARGETS, {**BATCHES, "method": "modified-cg", "options": WARM}),
}


def train(name, epochs, path):
    net, x, y, settings = RUNS[name]
    return nn.train(
        net, x, y, epochs=epochs, progress=False, checkpoint=path, resume=True, **settings
    )


@pytest.fixture(scope="module")
def expected():
    with np.load(FOLDER / "expected.npz") as arrays:
        return dict(arrays)


@pytest.mark.parametrize("name", RUNS)
def test_a_checkpoint_predicts_the_same(name, expected):
    outputs = nn.load(FOLDER / f"{name}.npz").predict(RUNS[name][1][:5])
    assert_allclose(outputs, expected[f"{name} outputs"], rtol=1e-5, atol=1e-6)


def test_a_model_comes_back_whole(expected):
    model = nn.load(FOLDER / "model.npz")
    assert (model.net.layers, model.classes) == (CNN.layers, ("=a", "b", "ç"))
    assert_allclose(model.predict(IMAGES[:5]), expected["images outputs"], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_goes_on_as_it_would_have(tmp_path, name, expected):
    """The second call resumes from the file that the first has written in today's format."""
    path = shutil.copy(FOLDER / f"{name}.npz", tmp_path)
    train(name, 3, path)
    assert_allclose(train(name, 4, path).x, expected[f"{name} weights"], rtol=1e-3, atol=1e-4)


def test_another_run_does_not_resume_from_it(tmp_path):
    path = shutil.copy(FOLDER / "bytes.npz", tmp_path)
    with pytest.raises(ValueError, match="differs in its data"):
        nn.train(CNN, IMAGES, LABELS, "adam", checkpoint=path, resume=True)
