"""Writing files whole or not at all, in the format that their suffix names."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bayeslin.errors import BayeslinError, import_extra
from bayeslin.render.document import Document, Picture
from bayeslin.render.html import to_html
from bayeslin.render.latex import to_latex
from bayeslin.render.markdown import to_markdown
from bayeslin.render.pictures import image_bytes
from bayeslin.render.spreadsheet import to_csv
from bayeslin.render.text import to_text

type PathLike = str | os.PathLike[str]

SUFFIXES = (".html", ".htm", ".md", ".tex", ".docx", ".txt", ".csv")


def check_suffix(path: PathLike) -> str:
    """The path's suffix in lower case, if a document can be written in that format."""
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise BayeslinError(
            f"Cannot tell which format to write from the name {os.fspath(path)!r}. "
            f"End it with one of {', '.join(SUFFIXES)}."
        )
    if suffix == ".docx":
        import_extra("docx", "word", "Writing a Word file")
    return suffix


def require_not_read(path: PathLike, inputs: Iterable[str | int]) -> None:
    """Refuse to write over an input, given by path or descriptor, under any of its names."""
    for source in inputs:
        with suppress(OSError):
            if os.path.samestat(os.stat(os.path.expanduser(path)), os.stat(source)):
                raise BayeslinError(
                    f"Writing {os.fspath(path)!r} would replace a file that is being read. Choose "
                    "another name."
                )


def write_document(document: Document, path: PathLike, *, standalone: bool = True) -> None:
    """Write a document. Markdown and LaTeX keep their pictures beside it, in NAME_files."""
    suffix, target = check_suffix(path), Path(path).expanduser()
    with atomic_path(target) as temporary:
        content: str | bytes
        match suffix:
            case ".docx":
                from bayeslin.render.word import to_word

                content = to_word(document)
            case ".md":
                content = to_markdown(document, _write_pictures(document, target, "png"))
            case ".tex":
                content = to_latex(document, standalone, _write_pictures(document, target, "pdf"))
            case ".csv":
                content = to_csv(document)
            case ".txt":
                content = to_text(document) + "\n"
            case _:
                content = to_html(document, standalone)
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """A temporary path beside `path`, with its suffix, that replaces it if the block succeeds."""
    target = Path(os.path.realpath(os.path.expanduser(path)))  # write through a link, not over it
    temporary = target.parent / f".{os.urandom(8).hex()}{target.suffix}"
    cannot = f"Cannot write {os.fspath(path)!r}"
    try:
        if not target.parent.is_dir():
            raise BayeslinError(f"{cannot}: its folder does not exist. Create the folder first.")
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise BayeslinError(f"{cannot}: it is read-only or not a file. Choose another name.")
        temporary.touch(exist_ok=False)
        try:
            if target.exists():
                shutil.copymode(target, temporary)
            yield temporary
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise BayeslinError(f"{cannot}: {error.strerror or error}.") from error


def _write_pictures(document: Document, target: Path, kind: str) -> list[str]:
    """Write the pictures, and return their paths from the document's folder."""
    # LaTeX cannot take characters such as % and # in a path.
    folder = re.sub(r"[^\w .-]", lambda found: f"-{ord(found[0]):x}", target.stem) + "_files"
    figures = [part.figure for part in document.parts if isinstance(part, Picture)]
    images = {
        f"{folder}/figure-{at}.{kind}": image_bytes(f, kind) for at, f in enumerate(figures, 1)
    }
    for name, image in images.items():
        (target.parent / folder).mkdir(exist_ok=True)
        with atomic_path(target.parent / name) as temporary:
            temporary.write_bytes(image)
    return list(images)
