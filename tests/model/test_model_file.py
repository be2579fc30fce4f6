"""Saved models: round trips, bad files, and writes that fail."""

import json
import os
import pickle
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from svmqp import Gaussians, InputError, Model
from svmqp.model.calibration import Calibration
from svmqp.runtime.atomic import replacing

VERSION_1 = Path(__file__).with_name("files") / "model-v1.json"
ANSWERS = json.loads(VERSION_1.with_name("v1-answers.json").read_text())
ANSWERS_2 = json.loads(VERSION_1.with_name("v2-answers.json").read_text())
PLANE = Model(np.array([1 / 3, -1e-300]), 0.1, np.array([-1, 1]))


def test_version_1_still_reads():
    model = Model.load(VERSION_1)
    assert (model.label_name, model.uncertain) == ("kind", ("mass",))
    # Scaled, mass is 2 ± 1. Its posterior mean is 1, which makes that of the radius 0.5.
    found = model.assess(pd.DataFrame({"radius": [np.nan], "mass_err": [2.0], "mass": [14.0]}))
    assert (found.label[0], found.rival[0]) == ("giant", "star")
    assert_allclose([found.score[0], found.spread[0]], [1.5, np.sqrt(1 - 0.5**2 / 2)])


@pytest.mark.parametrize("name", ANSWERS)
def test_files_of_the_first_release_give_its_answers(name, tmp_path):
    """That release wrote these files, and the answers that it gave for these rows."""
    model = Model.load(VERSION_1.with_name(f"v1-{name}.json"))
    model.save(tmp_path / "m.json")
    rows = np.pad([[10, 0], [12, 0.5], [9.5, 2]], ((0, 0), (0, model.n_features - 2)))
    if name in ("filled", "deconvolved"):
        rows[1, 1] = np.nan
    data, expected = Gaussians(rows, std=0.2), ANSWERS[name]
    for each in (model, Model.load(tmp_path / "m.json")):
        found = each.assess(data)
        assert found.label.tolist() == each.predict(data).tolist() == expected["label"]
        assert found.rival.tolist() == expected["rival"]
        for field in ("score", "spread", "side_probability"):
            assert_allclose(getattr(found, field), expected[field], rtol=1e-9)


@pytest.mark.parametrize("name", ANSWERS_2)
def test_files_of_version_2_give_its_answers(name, tmp_path):
    """The second release wrote these files, and the answers that it gave for these rows."""
    model = Model.load(VERSION_1.with_name(f"v2-{name}.json"))
    model.save(tmp_path / "m.json")
    data = Gaussians([[10, 0], [12, np.nan], [7.5, 2]], std=0.2)
    for each in (model, Model.load(tmp_path / "m.json")):
        for method, expected in ANSWERS_2[name].items():
            assert_allclose(getattr(each, method)(data), expected, rtol=1e-9)
        assert each.relation is each.intervals is each.training_range is None


@pytest.mark.parametrize(
    "model",
    [
        replace(PLANE, classes=None),
        Model(sp.csr_array(np.eye(3, 2)), np.arange(3) / 9, np.arange(3), multi_class="ovr"),
    ],
)
def test_regressions_and_sparse_planes_round_trip(model, tmp_path):
    model.save(tmp_path / "m.json")
    loaded, X = Model.load(tmp_path / "m.json"), [[1, 0], [0, 1], [-1, -1]]
    assert type(loaded.w) is type(model.w)
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)


def test_probabilities_round_trip(tmp_path):
    with pytest.raises(InputError, match="no probabilities"):
        PLANE.predict_proba([[0, 0]])
    replace(PLANE, calibration=Calibration(np.array([3.0]), np.array([-0.3]))).save(tmp_path / "m")
    found = Model.load(tmp_path / "m").predict_proba([[np.log(3), 0], [-np.log(4), 0]])
    assert_allclose(found, [[1 / 4, 3 / 4], [4 / 5, 1 / 5]])


def test_a_missing_error_is_the_largest_seen_in_training():
    frame = pd.DataFrame({"radius": 1.0, "mass": 14.0, "mass_err": [np.nan, 2, 9]})
    model = Model.load(VERSION_1)
    for rows in (frame, frame[:1]):
        assert model.assess(rows).score[0] == pytest.approx(model.assess(frame).score[1])


def test_loading_and_training_need_no_scikit_learn():
    code = f"import svmqp.training, sys; svmqp.Model.load({str(VERSION_1)!r}); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "svmqp.model" in loaded
    assert "sklearn" not in loaded


def test_a_round_trip_changes_no_bit(tmp_path):
    rng = np.random.default_rng(0)
    model = replace(Model.load(VERSION_1), w=rng.normal(size=(3, 2)), b=rng.normal(size=3))
    model.save(tmp_path / "m.json")
    data = Gaussians(rng.normal(10, 3, (50, 2)), std=rng.random((50, 2)))
    for ours, theirs in zip(
        Model.load(tmp_path / "m.json").assess(data), model.assess(data), strict=True
    ):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([0, 1], np.int8),
        np.array([1, 2**64 - 1], np.uint64),
        np.array([0.1, 1], np.float32),
        np.array(["0", "1"]),
        np.array(['"\n', "étoile ★"]),
        np.array(["a", "b"], object),
        np.array([b"a", b"b"]),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_labels_keep_their_type(classes, tmp_path):
    replace(PLANE, classes=classes).save(tmp_path / "m.json")
    model = Model.load(tmp_path / "m.json")
    assert_array_equal(model.predict([[-1, 0], [1, 0]]), classes, strict=True)
    assert_array_equal(model.w, PLANE.w)


def regression(**changes):
    document = json.loads(VERSION_1.with_name("v2-regression.json").read_text())
    return json.dumps(document | changes).encode()


def edited(**changes):
    return json.dumps(json.loads(VERSION_1.read_text()) | changes).encode()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "cut short"),
        (VERSION_1.read_bytes()[:-20], "cut short"),
        (pickle.dumps([1]), "not an svmqp model"),
        (b"[" * 100_000, "not an svmqp model"),
        (b'{"w": [1]}', "not an svmqp model"),
        (edited(version=4), "newer svmqp"),
        (edited(version="1"), "no version"),
        (b'{"format": "svmqp-model", "version": 1}', "lacks 'classes'"),
        (edited(w=[1, 2]), "one hyperplane for each pair"),
        (edited(w=[[1]] * 3), "number of features"),
        (edited(b=[0, None, 0]), "finite number"),
        (edited(b=[0, np.nan, 0]), "finite number"),
        (edited(feature_names=["mass"]), "one name for each"),
        (edited(classes={"dtype": "U99999999", "values": ["a", "b"]}), "unknown type"),
        (edited(steps=[{"kind": "mixture", "gaps_only": []}]), "True or False"),
        (edited(steps=[{"kind": "eval"}]), "unknown kind 'eval'"),
        (edited(steps=[{"kind": "scaling", "centre": [0, 0], "scale": [1, 0]}]), "positive scale"),
        (edited(steps=[{"kind": "deconvolution", "mean": [0], "covariance": [[-1]]}]), "definite"),
        (edited(steps=None), "damaged"),
        (edited(feature_names="ab"), "'ab' in place of a list"),
        (edited(schema={"units": {"mass": 1}}), "in place of a str"),
        (edited(schema={"decimal": ";"}), "schema is not one"),
        (edited(schema={"unit": {}}), "schema is not one"),
        (edited(training_range=[[0, 0], [1, 1]]), "range needs a regression"),
        (regression(version=3), "lacks 'relation'"),
        (regression(training_range=[0, 1]), "two ends for each feature"),
        (regression(training_range=[[1, 1], [0, 0]]), "two ends for each feature"),
        (regression(relation={"covariance": [[1]], "scatter": 1}), "covariance of its w and b"),
        (regression(relation={"covariance": (-np.eye(3)).tolist(), "scatter": 1}), "variance"),
        (regression(relation={"covariance": np.eye(3).tolist(), "scatter": "1"}), "scatter"),
        (regression(intervals={"residuals": [], "floor": 1}), "two or more residuals"),
        (regression(intervals={"residuals": [0, None], "floor": 1}), "finite number"),
        (regression(intervals={"residuals": [0, 1], "floor": np.nan}), "floor"),
        (regression(intervals={"residuals": [0, 1], "floor": 1, "slopes": [1]}), "slope"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_fault(content, message, tmp_path):
    (tmp_path / "m.json").write_bytes(content)
    with pytest.raises(InputError, match=rf"m\.json.*{message}"):
        Model.load(tmp_path / "m.json")


WIDE = {"kernel": "rbf", "settings": {"gamma": 1}, "weights": [[1, 1]], "width": 2**28}
LONG = "x" * 40_000


@pytest.mark.parametrize(
    "changes",
    [
        {"classes": {"dtype": "U", "values": [LONG, *range(20_000)]}},
        {"classes": {"dtype": "U", "values": [[LONG, *range(20_000)]]}},
        {"classes": {"dtype": "int64", "values": list(range(30_000))}},
        {"w": [LONG, *range(20_000)]},
        {"w": {"width": 2**40, "values": [], "columns": [], "starts": [0] * 4}},
        {"steps": [{"kind": "kernel", "points": [1], "columns": [0], "starts": [0, 1]} | WIDE]},
    ],
    ids=range(6),
)
def test_a_small_damaged_file_takes_little_memory(changes, tmp_path):
    (tmp_path / "m.json").write_bytes(edited(**changes))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="damaged"):
            Model.load(tmp_path / "m.json")
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "change",
    [{"classes": np.array([Decimal(0), Decimal(1)])}, {"w": np.array([np.nan, 0])}],
)
def test_what_cannot_be_read_back_is_not_saved(change, tmp_path):
    with pytest.raises(InputError):
        replace(PLANE, **change).save(tmp_path / "m.json")
    assert not list(tmp_path.iterdir())


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "m.json"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [p.read_text() for p in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes, links and pipes")
def test_replacing_keeps_modes_links_and_pipes(tmp_path):
    real, link, pipe = tmp_path / "real", tmp_path / "link", tmp_path / "pipe"
    real.touch(0o600)
    link.symlink_to(real)
    PLANE.save(link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    assert Model.load(real).b == PLANE.b
    os.mkfifo(pipe)
    with replacing(pipe) as target:
        assert target == pipe


def test_a_missing_folder_is_reported_by_the_users_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.m\.json"):
        PLANE.save(tmp_path / "absent" / "m.json")
