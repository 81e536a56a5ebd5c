import re
from urllib.parse import unquote

import pytest
from matplotlib.figure import Figure

from bayeslin.errors import BayeslinError
from bayeslin.render.document import Document, Grid, Picture
from bayeslin.render.files import atomic_path, write_document

TABLE = Document("", [Grid(["a"], [["σ"]])])


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.HTML", b"<!DOCTYPE"),
        ("a.md", b"| a |"),
        ("a.tex", b"\\documentclass"),
        ("a.docx", b"PK"),
        ("a.txt", "a\n-\nσ\n".encode()),
        ("a.csv", "a\nσ\n".encode()),
    ],
)
def test_the_suffix_picks_the_format(tmp_path, name, start):
    write_document(TABLE, tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_table_can_be_a_fragment(tmp_path):
    write_document(TABLE, tmp_path / "a.tex", standalone=False)
    assert "documentclass" not in (tmp_path / "a.tex").read_text()


def test_markdown_links_to_its_pictures(tmp_path):
    write_document(Document("", [Picture(Figure((1, 1)), "A")]), tmp_path / "my (1).md")
    [link] = re.findall(r"!\[A\]\(([^ ()]+)\)", (tmp_path / "my (1).md").read_text())
    assert (tmp_path / unquote(link)).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.pdf", "one of .html"), ("absent/a.md", "does not exist"), ("folder.md", "not a file")],
)
def test_a_bad_path_is_explained(tmp_path, name, message):
    (tmp_path / "folder.md").mkdir()
    with pytest.raises(BayeslinError, match=message):
        write_document(TABLE, tmp_path / name)


def test_a_failure_leaves_the_old_file(tmp_path):
    (target := tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(target) as temporary:
        temporary.write_text("new")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_permissions_are_ordinary_or_kept(tmp_path):
    (tmp_path / "ordinary").touch()
    (tmp_path / "private.md").touch(0o600)
    private = (tmp_path / "private.md").stat().st_mode
    for name in "new.md", "private.md":
        write_document(TABLE, tmp_path / name)
    assert (tmp_path / "new.md").stat().st_mode == (tmp_path / "ordinary").stat().st_mode
    assert (tmp_path / "private.md").stat().st_mode == private
