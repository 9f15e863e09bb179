import csv
import re

import numpy as np
import pytest
from PIL import Image

from nn.__main__ import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(line.split()) == status
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return run


def score(output):
    return float(re.search(r"accuracy: ([\d.]+)%", output)[1])


@pytest.mark.parametrize("kernels", ["cpu", "im2col"])
@pytest.mark.parametrize("method", ["kfac", "newton-cg"])
def test_training_writes_nothing_unasked(run, tmp_path, kernels, method):
    assert (
        score(run(f"train --method {method} --epochs 5 --sample-size 200 --kernels {kernels}")) > 50
    )
    assert not list(tmp_path.iterdir())


def test_train_evaluate_and_predict_on_a_folder(run, tmp_path):
    rng = np.random.default_rng(0)
    for label, shade in ("=dark", 0), ("light,bright", 150):
        (tmp_path / "photos" / label).mkdir(parents=True)
        for k in range(12):
            pixels = rng.integers(shade, shade + 100, (10 + k, 14, 3), np.uint8)
            Image.fromarray(pixels).save(tmp_path / "photos" / label / f"{k}.png")
    train = "train --data photos --size 8 8 --epochs 40 --output model.npz"
    run(train)
    assert score(run("evaluate --model model.npz --data photos")) == 100
    header, *rows = csv.reader(run("predict --model model.npz photos").splitlines())
    assert header == ["input", "class", "probability"]
    assert [row[1] for row in rows] == 12 * ["'=dark"] + 12 * ["light,bright"]
    assert "--overwrite" in run(train, status=1)


@pytest.mark.parametrize("y", [lambda x: 7 + 2 * (x > 0), lambda x: 3 * x], ids=["labels", "real"])
def test_own_arrays(run, tmp_path, y):
    x = np.random.default_rng(0).normal(size=(200, 3))
    np.savez(tmp_path / "own.npz", x=x, y=y(x[:, 0]))
    run("train --data own.npz --net mlp --epochs 100 --checkpoint run.npz")
    _, *rows = csv.reader(run("predict --model run.npz own.npz").splitlines())
    assert np.mean(abs(np.array([float(row[1]) for row in rows]) - y(x[:, 0]))) < 0.1


def test_errors_are_one_line(run, tmp_path):
    assert "train-images-idx3-ubyte.gz" in run(f"train --data mnist --root {tmp_path}", status=1)
    assert "none.npz" in run("evaluate --model none.npz --data digits", status=1)
    assert "no folder" in run("train --output missing/model.npz", status=1)
