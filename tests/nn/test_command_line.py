import csv
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import nn
from nn.__main__ import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(line.split()) == status
        captured = capsys.readouterr()
        run.notes = captured.err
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


def write_glyphs(to_array, to_file=lambda on: np.uint8(255) * on):
    """Twelve classes of random patterns: in data.npz, and in folders named by their labels."""
    rng, y = np.random.default_rng(0), np.arange(240) % 12
    is_on = (rng.random((12, 8, 8)) < 0.4)[y] ^ (rng.random((240, 8, 8)) < 0.03)
    np.savez("data.npz", x=to_array(is_on), y=y)
    for label in range(12):
        Path(f"mine/{label}").mkdir(parents=True)
        Image.fromarray(to_file(is_on[label])).save(f"mine/{label}/a.tif")


TRAIN = "train --data data.npz --net mlp --epochs 10 --no-progress --output model.npz"


@pytest.mark.parametrize(
    "forms",
    [
        [lambda on: 1.0 * on],
        [np.uint8],
        [np.uint8, np.uint8],
        [lambda on: 100.0 + 100 * on, lambda on: np.uint8(100 + 100 * on)],
        [lambda on: np.uint16(900 + 3000 * on)] * 2,
        [lambda on: np.float32(900 + 3000 * on)] * 2,
        [lambda on: 2.0 * on - 1],
        [lambda on: 16.0 * on],
    ],
    ids=["unit", "mask", "mask-file", "bytes", "12-bit", "float-file", "signed", "sixteenths"],
)
def test_image_files_reach_a_model_in_its_own_range(run, forms):
    write_glyphs(*forms)
    run(TRAIN)
    assert score(run("evaluate --model model.npz --data mine")) == 100
    _, *rows = csv.reader(run("predict --model model.npz mine").splitlines())
    assert [row[1] for row in rows] == [Path(row[0]).parent.name for row in rows]
    assert min(float(row[2]) for row in rows) > 0.5


def test_folders_named_by_digits_match_a_model_without_classes(run):
    write_glyphs(lambda on: 1.0 * on)
    run(TRAIN)
    nn.save("bare.npz", *nn.load("model.npz")[:2])
    assert score(run("evaluate --model bare.npz --data mine")) == 100
    assert "does not record the range" in run.notes


@pytest.mark.parametrize("unit", [255, 1 / 255])
def test_inputs_in_other_units_are_stated(run, unit):
    write_glyphs(lambda on: 1.0 * on)
    run(TRAIN)
    np.savez("other.npz", x=unit * np.load("data.npz")["x"][:7])
    run("predict --model model.npz other.npz")
    assert run.notes.startswith("note: 7 of 7 inputs do not fit the range")


@pytest.mark.parametrize(
    ("y", "option", "outputs", "note"),
    [
        (np.arange(90) * 1000, "", 1, "90 different whole numbers in y for a quantity"),
        (np.arange(90) % 30, "", 30, "30 different whole numbers in y for classes"),
        (np.arange(90).clip(0, 4), "", 5, "for classes"),
        (np.arange(90) % 3, "--loss mse", 1, ""),
        (np.arange(90), "--loss cross_entropy", 90, ""),
        (np.array(["a", "b"] * 45), "--loss mse", 2, ""),
    ],
)
def test_whole_numbers_are_classes_or_a_quantity(run, y, option, outputs, note):
    np.savez("data.npz", x=np.random.default_rng(0).random((90, 2)), y=y)
    run(f"{TRAIN} {option}")
    assert nn.load("model.npz").net.outputs == outputs
    assert note in run.notes if note else not run.notes


def test_resuming_replaces_only_the_model_of_its_own_run(run):
    write_glyphs(np.float32)
    run(f"{TRAIN} --checkpoint own.npz --resume")
    before = Path("model.npz").read_bytes()
    run("train --data data.npz --net mlp --epochs 1 --seed 1 --checkpoint other.npz")
    for rest in "--checkpoint new.npz", "--checkpoint other.npz --seed 1":
        assert "--overwrite" in run(f"{TRAIN} --resume {rest}", status=1)
    assert Path("model.npz").read_bytes() == before
    run("train --data data.npz --net mlp --epochs 11 --checkpoint own.npz --resume")
    run(f"{TRAIN} --epochs 12 --checkpoint own.npz --resume")
    assert np.array_equal(nn.load("model.npz").w, nn.load("own.npz").w)


def test_a_table_in_another_format_is_told_the_formats(run):
    np.savetxt("table.csv", np.eye(3), delimiter=",")
    assert re.search("table.csv.*npz.*folder", run("train --data table.csv", status=1))
