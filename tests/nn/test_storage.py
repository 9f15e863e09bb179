import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nn
from nn.training.methods import TRAINERS
from numopt import OptimizeWarning

NET = nn.Sequential(
    [nn.Conv2D(3, stride=2), nn.Tanh(), nn.AvgPool2D(2, 1), nn.Dense(3)], input_shape=(6, 6, 1)
)
X = np.random.default_rng(0).random((300, 6, 6, 1), np.float32)
Y = np.array(["=a", "b", "ç"])[X[:, 0, :3, 0].argmax(axis=1)]


def train(method=None, epochs=4, x=X, **settings):
    return nn.train(NET, x, Y, method, epochs, progress=False, **settings)


def test_a_model_comes_back_whole(tmp_path):
    result = train()
    nn.save(tmp_path / "model", NET, result.x, result.classes)
    model = nn.load(tmp_path / "model")
    assert (model.net.layers, model.classes) == (NET.layers, ("=a", "b", "ç"))
    assert_array_equal(model.predict(X), NET.predict(result.x, X))
    assert np.mean(model.classify(X) == Y) == nn.accuracy(NET, result.x, X, Y)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize("method", [*(t.name for t in TRAINERS), [("kfac", 1), ("cg", 3)]], ids=str)
def test_ctrl_c_keeps_the_work_and_resuming_changes_nothing(tmp_path, monkeypatch, method):
    settings = {"epochs": 4 if isinstance(method, str) else None, "sample_size": 40}
    settings |= {"validation": 0.2, "patience": 9}
    expected, seen, measure = train(method, **settings), [], nn.Objective.measure

    def interrupted(*arguments, **keywords):  # in the middle of the fourth step
        if len(seen) == 3:
            raise KeyboardInterrupt
        return measure(*arguments, **keywords)

    with monkeypatch.context() as patch, pytest.warns(OptimizeWarning, match="Interrupted"):
        patch.setattr(nn.Objective, "measure", interrupted)
        partial = train(method, callback=seen.append, checkpoint=tmp_path / "run", **settings)
    assert_array_equal([partial.x, nn.load(tmp_path / "run").w], 2 * [seen[-1].x])
    resumed = train(method, checkpoint=tmp_path / "run", resume=True, **settings)
    assert_array_equal(resumed.x, expected.x)
    assert resumed.history.keys() == expected.history.keys()
    for name in expected.history.keys() - {"seconds"}:
        assert_array_equal(resumed.history[name], expected.history[name], name)


def test_a_run_can_be_extended(tmp_path):
    train(epochs=2, checkpoint=tmp_path / "run", resume=True)
    assert_array_equal(train(checkpoint=tmp_path / "run", resume=True).x, train().x)


def test_a_kill_leaves_a_checkpoint_to_resume_from(tmp_path):
    path = tmp_path / "run.npz"
    settings = f"epochs=10**6, checkpoint={str(path)!r}, checkpoint_seconds=0"
    code = f"import runpy; runpy.run_path({__file__!r})['train']({settings})"
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        while not path.exists() and process.poll() is None:
            time.sleep(0.02)
        time.sleep(0.3)  # nearly all of which it spends saving
        process.send_signal(signal.SIGKILL)
    epochs = nn.storage.read(path)[0]["training"]["position"]["nit"] // 3 + 2
    assert_array_equal(train(epochs=epochs, checkpoint=path, resume=True).x, train(epochs=epochs).x)


def test_no_run_overwrites_another(tmp_path):
    path = tmp_path / "run.npz"
    train(checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(FileExistsError, match="Resume from it"):
        train(checkpoint=path)
    with pytest.raises(FileExistsError, match="is a checkpoint"):
        nn.save(path, NET, NET.init())
    for change, cause in (
        ({"seed": 1}, "seed"),
        ({"x": 2 * X}, "data"),
        ({"method": "adam"}, "method"),
    ):
        with pytest.raises(ValueError, match=f"differs in its .*{cause}"):
            train(checkpoint=path, resume=True, **change)
    assert path.read_bytes() == before

    def rival(result):
        if result.nit == 1:
            train(epochs=5, checkpoint=path, resume=True)

    path.unlink()
    with pytest.warns(OptimizeWarning, match="another run has written"):
        result = train(checkpoint=path, checkpoint_seconds=0, callback=rival)
    assert_array_equal([result.x, nn.load(path).w], [train().x, train(epochs=5).x])


def test_bad_files_and_paths_are_refused_by_name(tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        train(checkpoint=tmp_path / "missing" / "run.npz")
    path = tmp_path / "model.npz"
    nn.save(path, NET, NET.init())
    arrays = dict(np.load(path))
    header = json.loads(str(arrays["header"]))
    for change, cause in [
        ({"header": json.dumps(header | {"version": 3})}, "format version 3"),
        ({"header": "[]"}, "not a model"),
        ({"w": np.ones(3)}, f"has {NET.size} weights"),
        ({"w": np.array([None])}, "pickles are never opened"),
    ]:
        np.savez(path, **arrays | change)
        with pytest.raises(ValueError, match=f"model.npz.*{cause}"):
            nn.load(path)


def test_a_run_does_not_resume_with_other_validation_labels(tmp_path):
    train(epochs=1, validation=(X, Y), checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match="differs in its validation labels"):
        train(validation=(X, Y[::-1]), checkpoint=tmp_path / "run", resume=True)


def test_a_run_resumes_with_the_defaults_that_it_began_with(tmp_path, monkeypatch):
    expected = train()
    train(epochs=2, checkpoint=tmp_path / "run")
    monkeypatch.setitem(TRAINERS[0].defaults, "trust", 1e-9)
    monkeypatch.setattr("nn.training.units.SPREADS_IN_IMAGE", 1)
    monkeypatch.setattr("nn.training.penalty.FEW_EXAMPLES", 999)
    assert_array_equal(train(checkpoint=tmp_path / "run", resume=True).x, expected.x)
    for change in {"options": {"trust": 1}}, {"l2": 1}, {"standardize": False}:
        with pytest.raises(ValueError, match=f"differs in its {next(iter(change))}"):
            train(checkpoint=tmp_path / "run", resume=True, **change)


def test_a_model_knows_the_range_of_its_inputs(tmp_path):
    pixels = (255 * X).astype(np.uint8)
    result = train(x=pixels.astype(float), checkpoint=tmp_path / "run")
    nn.save(tmp_path / "model", NET, result.x, result.classes, result.input_range)
    net, w, classes = model = nn.load(tmp_path / "model")
    assert model.input_range == nn.load(tmp_path / "run").input_range == (0, 254)
    assert_array_equal(model.predict(pixels), net.predict(w, pixels.astype(float)))


def test_saving_clears_the_drafts_of_killed_writers_and_no_other_file(tmp_path):
    others = {".m[1].npz.notes.tmp", ".m1.npz.0123abcd.tmp"}
    for name in ".m[1].npz.0123abcd.tmp", *others:
        (tmp_path / name).touch()
    nn.save(tmp_path / "m[1].npz", NET, NET.init())
    assert {path.name for path in tmp_path.iterdir()} == {"m[1].npz", *others}


def test_writers_that_overlap_all_succeed(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda k: nn.save(tmp_path / "model", NET, NET.init(k % 2)), range(40)))
    assert nn.load(tmp_path / "model").w.tolist() in [NET.init(k).tolist() for k in (0, 1)]
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode(tmp_path, mode):
    nn.save(path := tmp_path / "model", NET, NET.init())
    path.chmod(mode)
    nn.save(path, NET, NET.init())
    assert path.stat().st_mode & 0o777 == mode


def test_a_wrong_bit_anywhere_is_harmless_or_refused_by_name(tmp_path):
    net, path = nn.Sequential([nn.Dense(1)], 1), tmp_path / "model.npz"
    nn.save(path, net, w := net.init())
    whole = path.read_bytes()
    for k in [*range(200), *range(len(whole) - 320, len(whole))]:
        path.write_bytes(whole[:k] + bytes([whole[k] ^ 1 << k % 8]) + whole[k + 1 :])
        try:
            assert_array_equal(nn.load(path).w, w)
        except ValueError as error:
            assert "model.npz" in str(error)
