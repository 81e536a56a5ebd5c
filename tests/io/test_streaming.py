import gzip
import io
import pickle
import sys
import threading

import numpy as np
import polars as pl
import pytest

import bayeslin as bl
from bayeslin import parallel
from bayeslin.errors import BayeslinError
from bayeslin.io import delimited, origin, streaming
from bayeslin.io.opening import open_dataset
from bayeslin.io.source import CHUNK_ROWS
from tests.io.conftest import choose


@pytest.fixture
def stream(monkeypatch):
    """Open a file as if it were large, to be read in blocks of a few dozen rows."""

    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    monkeypatch.setattr(streaming, "KEPT_BYTES", 1000)
    monkeypatch.setattr("bayeslin.io.formats.KEPT_BYTES", 0)

    def stream(data):
        with monkeypatch.context() as patch:
            patch.setattr(origin, "EAGER_BYTES", 0)
            return open_dataset(data)

    return stream


def ending(early, late):
    rows = [f"{i};{word}" for i, word in enumerate([early] * 150 + late)]
    return "\n".join(["i;x", *rows]) + "\n"


@pytest.mark.parametrize(
    ("early", "late", "labels"),
    [
        ("1", ["?", "NA"], []),
        ("1", ["2.5"], []),
        ("1", ["2,5"], []),
        ("1,234", ["1,234.5"], []),
        ("", ["a"], []),
        ("a", ["1", "NA"], []),
        ("01/02/2024", ["01/13/2024"], []),
        ("1", ["NA", "2"], ["x"]),
        ('"two\nlines"', ['5" nail'], []),
        ("1", list("abc") * 99, []),
        ("1", ["a"], ["x"]),
        ("true", ["maybe"], []),
        ("1", ["", "2\n\nSource: a survey"], []),
        ("1", ["2\ni;x\n151;3"], []),
        ("1", ["2\n\nYearly\ni;x\n7;8;9", *["9"] * 99], []),
    ],
)
def test_late_rows_give_the_result_in_memory(early, late, labels, save, stream, values):
    path = save(ending(early, late))
    whole, source = (
        choose(table, ["i", "x"], labels) for table in (open_dataset(path), stream(path))
    )
    assert not source.in_memory
    assert values(source) == values(source) == values(whole)
    assert (source.kinds, source.notes) == (whole.kinds, whole.notes)


@pytest.mark.parametrize(
    ("early", "late", "message"),
    [
        ("1", ["oops"], "line 152 of .*'oops'"),
        ("oops", ["1"] * 200, "line 2 of .*'oops'"),
        ("1", ["2;3"], "Line 152 of .* 3 fields"),
        ("01/02/2024", [], "--date-format"),
    ],
)
def test_late_trouble_is_an_error(early, late, message, save, stream, read):
    with pytest.raises(BayeslinError, match=message):
        read(stream(save(ending(early, late))), ["x"])


def test_a_messy_compressed_file_streams_and_pickles(save, stream, values):
    path = save(gzip.compress(("Title\n\n" + ending("0,5", ["***"])).replace("\n", "\r").encode()))
    source = pickle.loads(pickle.dumps(choose(stream(path), ["i", "x"])))
    assert values(source) == {"i": list(range(151)), "x": [0.5] * 150 + [None]}
    *_, last = source.chunks()
    assert last.start == last.columns["i"][0] > 0
    assert last.locate(150) == f"line 154 of {path.name}"


def test_long_standard_input_can_be_read_twice(stream, read, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(ending("1", []).encode())))
    table = stream("-")
    assert read(table) == read(table) == {"i": list(range(150)), "x": [1] * 150}


def test_a_file_that_changes_is_named(save, stream, values):
    source = choose(stream(save(ending("1", []))), ["x"])
    values(source)
    save(ending("1", ["2"]))
    with pytest.raises(BayeslinError, match=r"data\.csv was changed"):
        values(source)


def test_a_glance_leaves_no_threads_behind(save, stream):
    source, before = choose(stream(save(ending("1", ["2"] * 999))), ["i"]), threading.active_count()
    assert next(filter(None, source.map(lambda chunk: chunk.size))) < 150
    assert threading.active_count() == before


def test_several_files_are_one_table(save, read, tmp_path):
    paths = [save("x,g\n1,a\n", "a.csv"), save("x,g\n", "b.csv"), save("g;x\nb;2,5\n", "c.csv")]
    for data in (paths, tmp_path / "*.csv", tmp_path):
        assert read(data) == {"x": [1, 2.5], "g": ["a", "b"]}
    assert [chunk.start for chunk in choose(paths, ["x"]).chunks()] == [0, 1]
    with pytest.raises(BayeslinError, match=r"d\.csv and .*a\.csv have different columns"):
        read([*paths, save("x,h\n1,a\n", "d.csv")])


def test_a_partitioned_folder(tmp_path, save, read):
    frame = pl.DataFrame({"x": [1.0, 2, 3], "year": [2023, 2024, None], "g": ["a/b", "c", "c"]})
    frame.write_parquet(tmp_path / "both", partition_by=["year", "g"])
    frame.to_pandas().astype({"year": "Int64"})[:2].to_parquet(
        tmp_path / "keys", partition_cols=["year", "g"], index=False
    )
    save("", "keys/_SUCCESS")
    assert read(tmp_path / "both") == frame.to_dict(as_series=False)
    assert read(tmp_path / "keys") == frame[:2].to_dict(as_series=False)
    assert read(tmp_path / "keys" / "*" / "*" / "*.parquet", ["year"]) == {"year": [2023, 2024]}


def test_files_that_store_a_column_differently(tmp_path, read):
    for name, column in {"a": [None], "b": [1], "c": [2.5]}.items():
        pl.DataFrame({"x": column}).write_parquet(tmp_path / f"{name}.parquet")
    assert read(tmp_path) == {"x": [None, 1, 2.5]}
    pl.DataFrame({"x": ["word"]}).write_parquet(tmp_path / "d.parquet")
    with pytest.raises(BayeslinError, match=r"'x' holds a number in .* a label in .*d\.parquet"):
        read(tmp_path)


def test_long_parquet_and_lazy_frames_come_in_bounded_chunks(tmp_path):
    rows = 40 * CHUNK_ROWS + 5
    pl.DataFrame({"i": np.arange(rows)}).write_parquet(path := tmp_path / "long.parquet")
    for data in (path, pl.scan_parquet(path)):
        chunks = list(choose(data, ["i"]).chunks())
        assert all(c.size <= 2 * CHUNK_ROWS and c.start == c.columns["i"][0] for c in chunks)
        assert np.array_equal(np.concatenate([c.columns["i"] for c in chunks]), np.arange(rows))


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(terminal, save, stream, read, monkeypatch, capsys):
    monkeypatch.setattr(parallel, "PROGRESS_DELAY", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    read(stream(save(ending("1", []))))
    assert ("Reading" in capsys.readouterr().err) == terminal


@pytest.mark.parametrize("use", ["x", "C(x)"])
@pytest.mark.parametrize(
    "odd", ["", "NA", "nan", "inf", "1e3", " 2.5", "oops", '"1,234.5"', "1e300"]
)
def test_numbers_parsed_at_once_are_read_as_text_would_be(monkeypatch, tmp_path, odd, use):
    lines = [f"{i % 7 / 8 + 0.0625},{i % 11}.25,{i % 3}" for i in range(600)]
    lines[500] = f"{odd},3.25,1"
    (tmp_path / "a.csv").write_text("\n".join(["x,y,k", *lines]))
    monkeypatch.setattr("bayeslin.io.origin.EAGER_BYTES", 1000)
    monkeypatch.setattr("bayeslin.io.delimited.BLOCK_BYTES", 1000)

    def outcome(least):
        monkeypatch.setattr("bayeslin.io.delimited.FEW_BYTES", least)
        try:
            return str(bl.ols(f"y ~ {use} + k", tmp_path / "a.csv"))
        except bl.BayeslinError as error:
            return str(error)

    assert outcome(0) == outcome(10**9)


def test_row_groups_are_read_side_by_side(monkeypatch, tmp_path):
    monkeypatch.setattr(origin, "EAGER_BYTES", 1000)
    monkeypatch.setattr("bayeslin.io.formats.KEPT_BYTES", 0)
    x, y = np.random.default_rng(0).normal(size=(2, 100_000))
    data = pl.DataFrame({"x": x, "y": y, "g": np.where(x > y, "a", "b")})
    data.write_parquet(tmp_path / "a.parquet", row_group_size=CHUNK_ROWS)
    streamed, held = (bl.ols("y ~ x + g", each) for each in (tmp_path / "a.parquet", data))
    np.testing.assert_allclose(streamed.residuals, held.residuals, atol=1e-12)


@pytest.mark.parametrize("odd", ["NA", " id7 ", "e\u0301", "", "12", "none"])
def test_many_ids_are_read_as_a_few_are(monkeypatch, tmp_path, odd):
    ids = [odd if i in (900, 2500) else f"id{i % 1400}" for i in range(3000)]
    (tmp_path / "a.csv").write_text(
        "\n".join(["g,y", *(f"{g},{i % 9}" for i, g in enumerate(ids))])
    )
    monkeypatch.setattr(origin, "EAGER_BYTES", 1000)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 12_000)
    quick = bl.ols("y ~ 1 | g", tmp_path / "a.csv")
    for module in ("profiles", "column_types", "streaming"):
        monkeypatch.setattr(f"bayeslin.io.{module}.MANY_LEVELS", 10**6)
    slow = bl.ols("y ~ 1 | g", tmp_path / "a.csv")
    assert quick._regression.rows("").source.in_memory and str(quick) == str(slow)
    np.testing.assert_allclose(quick.residuals, slow.residuals, atol=1e-12)


def test_a_word_in_most_rows_does_not_make_labels_of_numbers(monkeypatch, tmp_path):
    monkeypatch.setattr(delimited, "FEW_BYTES", 0)
    (tmp_path / "a.csv").write_text("x,y\n" + "".join(f"{i}.0625,{i % 7}\n" for i in range(50)))
    (tmp_path / "b.csv").write_text("x,y\n" + "ND,1\n" * 60)
    with pytest.raises(BayeslinError, match="mostly numbers"):
        bl.ols("y ~ x", tmp_path)
