import datetime as dt

import pytest

from bayeslin.errors import BayeslinError
from bayeslin.io.options import File
from tests.io.conftest import choose

DAY = (dt.date(2024, 1, 31) - dt.date(1970, 1, 1)).days


@pytest.fixture
def column(save):
    """A file with the given words in column x."""

    def column(words, sep=",", **options):
        rows = [f"id{sep}x", *(f'{i}{sep}"{word}"' for i, word in enumerate(words))]
        return File(save("\n".join(rows)), **options)

    return column


@pytest.mark.parametrize("mark", ["NA", "n/a", "?", ".", "***", "#N/A", "NaN", "null", "#DIV/0!"])
def test_missing_marks_among_numbers_are_counted(mark, column, values):
    words = ["1.5", mark, " 2 ", mark, ""]
    for data in ({"x": words}, column(words)):
        source = choose(data, ["x"])
        assert values(source) == {"x": [1.5, None, 2, None, None]}
        assert f"{mark!r} in 2 rows" in source.notes[0]


def test_a_stray_word_is_named_with_its_place_and_remedies(column, read):
    words = ["1", "2", "oops", "4"]
    with pytest.raises(BayeslinError, match=r"'x'.*row 2 .*'oops'.*C\(x\)"):
        read({"x": words})
    with pytest.raises(BayeslinError, match=r"'x'.*line 4 of .*'oops'.*--na 'oops'.*bl.File"):
        read(column(words))
    assert read(column(words, na="oops"))["x"] == [1, 2, None, 4]
    assert read(column(words), labels=["x"])["x"] == words


@pytest.mark.parametrize(
    "words",
    [
        ["$5", "$6"],
        ["5%", "6%"],
        ["2024-01-31", "2024-02-30", "2024-03-01"],
        ["1.5", "2,5"],
        [word for i in range(30) for word in (f"{i}.5", "refused", "refused")],
    ],
)
def test_measurements_never_become_labels_unasked(words, column, read):
    with pytest.raises(BayeslinError, match="'x' is mostly"):
        read(column(words))


def test_among_labels_none_is_a_level_and_na_is_not(column, values, read):
    words = ["None", "NA", "Low", ""]
    source = choose(column(words), ["x"])
    assert values(source)["x"] == ["None", None, "Low", None]
    assert "'NA' in 1 row is missing" in source.notes[0]
    assert read(column([*words, "?"], na=["?"]))["x"] == ["None", None, "Low", None, None]


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        (["1", "2", "1", "2"], "label"),
        (["01", "2", "2"], "label"),
        (["1", "2", "1", "2", "?"], "number"),
        ([str(i % 21) for i in range(100)], "label"),
    ],
)
def test_whole_numbers_as_strings_in_a_frame(words, kind):
    source = choose({"x": words}, ["x"])
    assert source.kinds["x"] == kind
    assert f"taken as {kind}s" in source.notes[-1]


@pytest.mark.parametrize(
    ("words", "levels"),
    [
        (["9007199254740993", "NA", "2.0"], [9007199254740993, None, 2]),
        (["007", "7"], ["007", "7"]),
        (["1", "1.50"], [1.0, 1.5]),
        (["TRUE", "false"], [True, False]),
        (["31/01/2024"], ["2024-01-31"]),
    ],
)
def test_levels_from_a_file_are_typed(words, levels, column, read):
    assert repr(read(column(words), labels=["x"])["x"]) == repr(levels)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "1,234.5"], [1234, 1234.5]),
        (["1.234", "1.234,5"], [1234, 1234.5]),
        (["1\u00a0234,5", "−2"], [1234.5, -2]),
        (["-.18", "1E3", "+2", "-inf"], [-0.18, 1000, 2, float("-inf")]),
        (["True", "FALSE", "NA"], [1, 0, None]),
    ],
)
def test_spellings_of_numbers(words, expected, column, read):
    assert read(column(words, ";"))["x"] == expected


def test_a_mark_that_may_group_thousands_needs_the_option(column, read, save):
    for sep, word in ((",", "1,234"), (";", "1.234")):
        with pytest.raises(BayeslinError, match=r"ambiguous.*--decimal"):
            read(column([word, "5"], sep))
    assert read(column(["1,234"], decimal="."))["x"] == [1234]
    assert read(column(["1,234"], decimal=","))["x"] == [1.234]
    assert read(column(["1.234"]))["x"] == [1.234]
    assert read(save("x;z\n1,234;0,5\n1,5e0;1,5\n"))["x"] == [1.234, 1.5]
    assert read(save("x;z\n1,234;0,5\n1,567;1,5\n"), labels=["x"])["x"] == [1.234, 1.567]


def test_a_number_called_missing_is_so_in_any_spelling(column, read):
    assert read(column(["-999", "-999.0", "1"], na=-999))["x"] == [None, None, 1]


@pytest.mark.parametrize(
    ("word", "fraction"),
    [
        *[(word, 0) for word in ("2024-01-31", "2024/1/31", "31/01/2024", "1/31/24", "31.01.2024")],
        *[(word, 0) for word in ("31 Jan 2024", "31-Jan-24", "January 31, 2024", "31jan2024")],
        ("2024-01-31 06:00", 0.25),
        ("2024-01-31T06:00:00.000Z", 0.25),
        ("2024-01-31T08:00:00+02:00", 0.25),
        ("1/31/2024 6:00 PM", 0.75),
    ],
)
def test_spellings_of_dates(word, fraction, values):
    source = choose({"x": [word, "NA"]}, ["x"])
    assert (source.kinds["x"], values(source)["x"]) == ("date", [DAY + fraction, None])


def test_day_and_month_must_be_told_apart(column, read):
    with pytest.raises(BayeslinError, match=r"'01/02/2024' in line 2.*--date-format"):
        read(column(["01/02/2024"]))
    assert read(column(["01/02/2024"], date_format="%d/%m/%Y"))["x"] == [DAY + 1]
    assert read(column(["01/02/2024"] * 99 + ["31/01/2024"]))["x"][0] == DAY + 1
    assert read(column(["20240131"], date_format="%Y%m%d"))["x"] == [DAY]


@pytest.mark.parametrize("words", [["1.2.10", "1.3.0"], ["18-24", "25-34"], ["May", "June"]])
def test_codes_with_digits_stay_labels(words, column, read):
    assert read(column(words))["x"] == words


def test_na_in_a_file_is_missing_among_words_and_a_place_among_codes(tmp_path, values):
    (tmp_path / "r.csv").write_text('"sex","region"\n"male","EU"\nNA,"NA"\n"female","APAC"\n')
    source = choose(tmp_path / "r.csv", ["sex", "region"])
    assert values(source) == {"sex": ["male", None, "female"], "region": ["EU", "NA", "APAC"]}
    assert "'NA' in 1 row is missing" in source.notes[0] and "taken as a label" in source.notes[1]
