import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.storage import archive, schema

SAMPLES = Path(__file__).parent / "saved"
FORMULA = "log(mpg) ~ poly(hp, 2) + bs(wt, df=4) + C(cyl, Sum) + scale(qsec) + offset(am / 9)"

MODELS = {
    "ols": lambda d: bl.ols(FORMULA, d, weights="gear"),
    "clustered": lambda d: bl.ols("mpg ~ poly(wt, 2, raw=True) + cr(hp, df=3)", d, cluster="carb"),
    "pinv": lambda d: bl.ols("mpg ~ wt + hp + I(wt + hp)", d, singular="pinv"),
    "ridge": lambda d: bl.ridge("mpg ~ . - model", d),
    "exact": lambda d: bl.bayes(
        FORMULA, d, priors={"C(cyl, Sum)": bl.Normal(0, 1)}, sigma=bl.HalfCauchy(1)
    ),
    "comparison": lambda d: bl.compare("mpg ~ wt + hp", d, se="HC3", priors="reference"),
}


def predictions(model, data):
    return getattr(model, "bayes", model).predict(data)


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_or_unpickled_model_prints_and_predicts_identically(mtcars, tmp_path, name):
    model, new = MODELS[name](mtcars), mtcars.assign(wt=mtcars.wt * 1.2)
    bl.save(model, tmp_path / "model")
    for again in (bl.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert str(again) == str(model) and type(again) is type(model)
        assert predictions(again, new).equals(predictions(model, new))


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("version-*/*.bayeslin")), ids=lambda p: p.stem)
def test_models_saved_in_every_released_format_still_open(mtcars, tmp_path, path):
    model = bl.load(path)
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    assert_allclose(predictions(model, mtcars[:3]).astype(float), expected, rtol=1e-9)
    bl.save(model, tmp_path / "again")
    assert str(bl.load(tmp_path / "again")) == str(model)


def keys_in(content, within=""):
    """Every key of a file's sections, after the type or the key that holds it."""
    if isinstance(content, list):
        return {key for item in content for key in keys_in(item, within)}
    if not isinstance(content, dict) or content.keys() & {"array", "float"}:
        return set()
    own = {f"{content.get('type', within)}.{key}" for key in content}
    return own.union(*(keys_in(item, key) for key, item in content.items()))


def test_the_format_is_that_of_its_samples(tmp_path):
    """A key that is added, lost or renamed fails here, and the samples hold every type."""
    types = set()
    for path in (SAMPLES / f"version-{archive.VERSION}").glob("*.bayeslin"):
        bl.save(bl.load(path), tmp_path / "again")
        saved, again = (
            keys_in(json.loads(zipfile.ZipFile(file).read("model.json")))
            for file in (path, tmp_path / "again")
        )
        assert saved == again
        types |= {key.removesuffix(".type") for key in saved if key.endswith(".type")}
    tagged = (schema.STATE, schema.PRIOR, schema.FITS, schema.DEPENDENCE)
    assert types == {tag for each in tagged for tag in each.sections}


def test_any_column_name_can_be_saved(eight, tmp_path):
    data = eight.rename(columns={"x": "array", "z": "float", "g": "type"})
    bl.save(fit := bl.bayes("y ~ .", data, priors={"array": bl.Normal(0, 1)}), tmp_path / "m")
    assert bl.load(tmp_path / "m").predict(data).equals(fit.predict(data))


def test_a_saved_model_holds_no_rows_and_no_unused_column(tmp_path):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(20_000, 3)), columns=["y", "x", "secret"])
    bl.save(
        bl.compare("y ~ x", data.assign(firm=np.arange(20_000) // 9), cluster="firm"),
        tmp_path / "m",
    )
    content = (tmp_path / "m").read_bytes()
    assert len(content) < 20_000 and b"secret" not in content
    assert not any(value.tobytes() in content for value in data.y.to_numpy()[:200])
    with pytest.raises(bl.BayeslinError, match="needs the rows"):
        bl.load(tmp_path / "m").ols.influence()


def test_damaged_and_newer_files_get_a_clear_error(mtcars, tmp_path, monkeypatch):
    path = tmp_path / "model"
    bl.save(fit := bl.ols("mpg ~ wt", mtcars), path)
    good, table = path.read_bytes(), fit.table()
    for damaged in (b"", good[:-30], pickle.dumps(fit)):
        path.write_bytes(damaged)
        with pytest.raises(bl.BayeslinError, match="damaged"):
            bl.load(path)
    for at in range(0, len(good), 53):
        path.write_bytes(good[:at] + bytes([good[at] ^ 0x10]) + good[at + 1 :])
        try:
            assert bl.load(path).table().equals(table)
        except bl.BayeslinError as error:
            assert "damaged" in str(error)
    with monkeypatch.context() as patch:
        patch.setattr(archive, "VERSION", 99)
        bl.save(fit, path)
    with pytest.raises(bl.BayeslinError, match="version 99, from a newer bayeslin"):
        bl.load(path)
    with pytest.raises(bl.BayeslinError, match="No such file"):
        bl.load(tmp_path / "absent")


def test_a_failed_save_leaves_the_old_file(mtcars, tmp_path, monkeypatch):
    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(np, "save", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        bl.save(bl.ols("mpg ~ wt", mtcars), tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
