import bz2
import datetime as dt
import gzip
import io
import json
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest

from bayeslin.errors import BayeslinError
from bayeslin.io.opening import open_dataset
from bayeslin.io.options import File
from bayeslin.io.origin import arrow_reader
from tests.io.conftest import choose

CLEAN = "y,x,g\n3.5,1,a\n5.25,,b c\n-4.5,3,Zoë\n"
EXPECTED = {"y": [3.5, 5.25, -4.5], "x": [1, None, 3], "g": ["a", "b c", "Zoë"]}
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r").rstrip(),
    "bom": "\ufeff" + CLEAN,
    "quotes": '"' + CLEAN.rstrip().replace(",", '","').replace("\n", '"\n"') + '"',
    "spaces": CLEAN.replace(",", " , ").replace("b c", '"b c" '),
    "blank rows": CLEAN.replace("\n", "\n\n  \n"),
    "bare separators": CLEAN + ',,\n"","",""\n',
    "title": "Results, 2024\n\n" + CLEAN,
    "padded title": "Results,,\n,,\n" + CLEAN,
    "capitals": CLEAN.replace("y,x,g", "Y,X,G"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "row names": ",y,x,g,z\n0,3.5,1,a,\n1,5.25,,b c,1\n2,-4.5,3,Zoë,1\n",
    "remarks": 'y,x,g,r\n3.5,1,a,5" nail\n5.25,,b c,"two,\nlines"\n-4.5,3,Zoë,6" nail\n',
    "decomposed accent": CLEAN.replace("ë", "e\u0308"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it(form, save, read):
    assert read(save(SAVED[form], "data [1].csv"), list(EXPECTED)) == EXPECTED


@pytest.mark.parametrize(
    "write", ["write_parquet", "write_ipc", "write_ipc_stream", "write_excel", "write_csv"]
)
def test_formats_by_path_and_on_standard_input(write, save, read, monkeypatch):
    content = io.BytesIO()
    getattr(pl.DataFrame(EXPECTED), write)(content)
    assert read(save(content.getvalue(), "data")) == EXPECTED
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.getvalue())))
    assert read("-") == EXPECTED
    with pytest.raises(BayeslinError, match=r"cut\.bin"):
        read(save(content.getvalue()[: -7 if write == "write_csv" else -40], "cut.bin"))


def test_stata_value_labels_are_declared(tmp_path):
    frame = pd.DataFrame({"g": pd.Categorical(["low", "high"], ["low", "high"]), "x": [1, 2]})
    frame.to_stata(tmp_path / "data.dta")
    labels = next(choose(tmp_path / "data.dta", ["g"]).chunks()).columns["g"]
    assert (labels.levels, labels.declared) == (("low", "high"), True)


def test_reference_files_give_the_fits_of_r(reference, read):
    expected = json.loads((reference / "files" / "expected.json").read_text())
    for file, fit in expected.items():
        terms = [fit["formula"].split(" ~ ")[0].strip("`"), *list(fit["coef"])[1:]]
        names = [term[4:-1] if term.startswith("log(") else term for term in terms]
        columns = read(reference / "files" / file, names)
        rows = np.array(list(columns.values()), float).T
        assert len(rows) == fit["rows_read"]
        rows = rows[~np.isnan(rows).any(axis=1)]
        logged = np.array(terms) != np.array(names)
        rows[:, logged] = np.log(rows[:, logged])
        coef = np.linalg.lstsq(np.c_[np.ones(len(rows)), rows[:, 1:]], rows[:, 0])[0]
        np.testing.assert_allclose(coef, list(fit["coef"].values()), rtol=1e-8)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "7,8", "Line 5 of .*data.csv has 2 fields"),
        (CLEAN + "7,8,a,b\n1,2\n", "Line 5 of .*data.csv has 4 fields"),
        (CLEAN + '"7,8,a\n9,1,b\n', "Line 5 of .*data.csv has a quote"),
        (CLEAN + '7,8,"a\nlong remark, cut', "Line 5 of .*data.csv has a quote"),
        (gzip.compress((CLEAN + "1,2,a\n" * 5000).encode())[:-12], "data.csv.*cut short"),
        (CLEAN.encode("cp1252"), "data.csv.*--encoding"),
        ("", "data.csv is empty"),
        ("Y,Y ,x\n1,2,3\n", "2 columns are called"),
        ("Yy,yY\n1,2\n", "no column 'y'"),
        (CLEAN.replace("g\n", "g\nkg,m,\n"), "line 2 of .*'kg'.*units with --skip"),
    ],
)
def test_a_damaged_file_is_refused(content, message, save, read):
    with pytest.raises(BayeslinError, match=message):
        read(save(content), ["y"])


def test_options(save, read):
    assert read(File(save(CLEAN.encode("utf-16")), encoding="utf-16")) == EXPECTED
    assert read(File(save(CLEAN.replace(",", ":")), sep=":")) == EXPECTED
    assert read(File(save(CLEAN.replace("g\n", "g\nkg,m,\n") + "Total"), skip=[2, 6])) == EXPECTED
    bad = {"sep": ";;", "decimal": ";", "encoding": "klingon", "skip": 0, "date_format": "dd/mm"}
    for name, value in bad.items():
        with pytest.raises(BayeslinError, match=name):
            File("data.csv", **{name: value})


def test_edges(save, read, tmp_path):
    assert read(save("y,x\n")) == {"y": [], "x": []}
    assert read(save('x\n1\n""\n\n2\n')) == {"x": [1, None, 2]}
    assert read(save("g,y\nx^2,1\n")) == {"g": ["x^2"], "y": [1]}
    assert read(save(",x,y\n0,,1\n1,2,3\n2,4,5\n"), ["x"]) == {"x": [None, 2, 4]}
    with pytest.raises(BayeslinError, match=r"no file .*absent\.csv"):
        read(tmp_path / "absent.csv")


def test_a_small_file_is_kept_as_it_was_opened(save, read):
    table = open_dataset(save(CLEAN))
    save("y\n0\n")
    assert read(table) == EXPECTED


def test_a_workbook(tmp_path, read):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    rows = [
        [],
        ["Title"],
        ["x ", "id", "g", "day", "bad"],
        [0.12345678901234, 7, "None", dt.date(1970, 1, 2), 1],
        [],
        ["?", 8, "007", dt.datetime(1970, 1, 2, 12), 2],
        [1e-12, 7, None, None, "oops"],
    ]
    for row in rows:
        sheet.append([None, *row])
    book.save(path := tmp_path / "book.xlsx")
    for name in ("Data", 2):
        found = read(File(path, sheet=name), ["x", "id", "g", "day"], labels=["id", "g"])
        assert found["x"] == [0.12345678901234, None, 1e-12]
        assert (repr(found["id"]), found["day"]) == ("[7, 8, 7]", [1, 1.5, None])
        assert found["g"] == ["None", "007", None]
    with pytest.raises(BayeslinError, match=r"'Data', use --sheet"):
        read(File(path, sheet=1), ["x"])
    with pytest.raises(BayeslinError, match=r"row 7 of .*'oops'"):
        read(File(path, sheet="Data"), ["bad"])


def test_files_are_read_without_heavy_imports(save, tmp_path):
    pl.DataFrame(EXPECTED).write_parquet(tmp_path / "data.parquet")
    pl.DataFrame(EXPECTED).write_excel(tmp_path / "data.xlsx")
    script = (
        "import sys; from bayeslin.io.opening import open_dataset\n"
        "for path in sys.argv[1:]: open_dataset(path).select(dict.fromkeys('yxg', 'any'))\n"
        "print({'pandas', 'polars', 'dask', 'tqdm'} & set(sys.modules))"
    )
    paths = [save(CLEAN), tmp_path / "data.parquet", tmp_path / "data.xlsx"]
    assert subprocess.check_output([sys.executable, "-c", script, *paths]).strip() == b"set()"


ROWS = "3,1\n5,2\n4,3\n"


@pytest.mark.parametrize(
    "content",
    [
        "y,x\n" + ROWS + "Source: the office, 2024\n",
        "y,x\n" + ROWS + ",\nNote,\nProvisional,\n",
        "y,x\n" + ROWS + "\nsum,count\n64,36\n70,40\n",
        "y,x\n" + ROWS + "\na,b,c\n1,2,3\n",
        "y,x\n" + ROWS + "Yearly\ny,x\n64,36\n",
        "y,x\n3,1\n# checked, 2\n5,2\n\ufeffy,x\n4,3\n",
        "Made,today\nBy,me\ny,x\n" + ROWS,
        "# y x\n3 1\n5 2\n4 3\n",
        "# y against x\n" * 150 + "y\tx\n" + ROWS.replace(",", "\t"),
        'y,x\n"a",3,1\n"b",5,2\n"c",4,3\n',
        'y   x\tname\n3   1\t"a b"\n5   2\t"c d e"\n4   3\t"f"\n',
        'y,x,note\n3,1,"first\n\ny,x,note\nend"\n5,2,\n4,3,\n',
        'y,note,x\n3,"open,1\n5,ok,2\n4,shut",3\n',
        "id,y,x\n#1,3,1\n#2,5,2\n#3,4,3\n",
        '[{"y": 3, "x": 1, "z": "a"}, {"y": 5, "x": 2, "z": 1}, {"y": 4, "x": 3}]',
        bz2.compress(b"y,x\n" + ROWS.encode()),
    ],
)
def test_the_table_is_found_among_other_lines(content, save, read):
    assert read(save(content), ["y", "x"]) == {"y": [3, 5, 4], "x": [1, 2, 3]}


def test_one_column_of_words_is_not_split_at_its_spaces(save, read):
    assert read(save("g\nGroup 1\nGroup 2\n"), ["g"]) == {"g": ["Group 1", "Group 2"]}


def test_another_column_settles_the_thousands(save, read):
    assert read(save('x,z\n"2,852","1,448.59"\n7,1\n'), ["x"]) == {"x": [2852, 7]}
    assert read(save("x;z\n2.852;1.448,59\n7;1\n"), ["x"]) == {"x": [2852, 7]}


def test_sheets_are_chosen_by_the_columns_wanted(tmp_path, read):
    book = openpyxl.Workbook()
    book.active.append(["About these data"])
    for name, row in {"A": ["y", "x"], "B": ["y", "z"]}.items():
        sheet = book.create_sheet(name)
        sheet.append(row), sheet.append([1, 2])
    book.save(path := tmp_path / "book.xlsx")
    assert read(path, ["y", "z"]) == {"y": [1], "z": [2]}
    with pytest.raises(BayeslinError, match=r"'A' and 'B' each have.*--sheet"):
        read(path, ["y"])


def test_a_sas_transport_file(tmp_path, read):
    pyreadstat.write_xport(pd.DataFrame(EXPECTED), tmp_path / "data.xpt")
    assert read(tmp_path / "data.xpt") == EXPECTED


def test_an_unread_format_is_named_and_no_encoding_is_guessed(save, read):
    with pytest.raises(BayeslinError, match=r"an R data file \(\.rds\)"):
        read(save(gzip.compress(b"X\n\0\0\0\3\xff"), "data"))
    with pytest.raises(BayeslinError, match=r"--encoding \(in") as refusal:
        read(save(CLEAN.encode("utf-16")))
    assert "1252" not in str(refusal.value)


def test_arrows_threads_are_given_none_of_pythons_memory():
    content = b"x" * 100
    buffer = arrow_reader(content).read_buffer()
    assert buffer.to_pybytes() == content and buffer.address != pa.py_buffer(content).address
