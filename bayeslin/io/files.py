"""Paths, globs, folders and standard input as one table."""

import glob
import os
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from bayeslin.errors import BayeslinError, listed, unknown
from bayeslin.io.base import Source
from bayeslin.io.delimited import Delimited
from bayeslin.io.formats import Arrow, ArrowStream, Parquet, Stata, Workbook
from bayeslin.io.layout import tidy
from bayeslin.io.options import File
from bayeslin.io.reader import EAGER_BYTES, Loader, Origin, Reader
from bayeslin.io.reading import Block
from bayeslin.io.streaming import KEPT_BYTES, StreamedTable
from bayeslin.io.survey import Dialect
from bayeslin.io.text import Text

SIGNATURES: dict[bytes, type[Reader]] = {
    b"PAR1\x15": Parquet,
    b"ARROW1\0": Arrow,
    b"\xff\xff\xff\xff": ArrowStream,
    b"PK\x03\x04": Workbook,
    b"\xd0\xcf\x11\xe0": Workbook,
    b"<stata_dta>": Stata,
}
SUFFIXES: dict[str, type[Reader]] = {".parquet": Parquet, ".dta": Stata}

type Keys = dict[str, str]  # the columns that folders such as year=2024 stand for


class FileTable(StreamedTable):
    def __init__(self, options: File) -> None:
        given = [options.path] if isinstance(options.path, str | os.PathLike) else options.path
        found = [each for path in given for each in _expand(os.fspath(path))]
        if not found:
            raise BayeslinError("The list of files is empty.")
        self._parts = [(_open(path, options, len(found) == 1), keys) for path, keys in found]
        self._first = self._parts[0][0]
        names = _names(*self._parts[0])
        for reader, keys in self._parts[1:]:
            if different := set(names) ^ set(_names(reader, keys)):
                raise BayeslinError(
                    f"{reader.origin.name} and {self._first.origin.name} have different columns: "
                    f"only one of them has {listed(map(repr, sorted(different)))}."
                )
        super().__init__(names)
        only_text = len(self._parts) == 1 and isinstance(self._first, Delimited)
        self.worth_keeping = only_text and self._first.origin.size <= 2 * KEPT_BYTES
        self._by_case: dict[str, list[str]] = {}
        for name in self.names:
            self._by_case.setdefault(name.casefold(), []).append(name)
        likely = {reader.likely_decimal for reader, _ in self._parts} - {None}
        mark = likely.pop() if len(likely) == 1 else None
        whole = [word for word in options.na if word.lstrip("-").isdecimal()]
        # To call -999 missing is to call -999.00 missing too.
        na = (*options.na, *(w + d + "0" * n for w in whole for d in ".," for n in range(1, 7)))
        self.dialect = Dialect(True, na, options.decimal, options.date_format, mark)

    def resolve(self, name: str) -> str:
        trimmed = tidy(name)
        alike = self._by_case.get(trimmed.casefold(), [])
        if trimmed in alike or len(alike) == 1:
            return trimmed if trimmed in alike else alike[0]
        error = unknown("column", name, filter(None, self.names))
        nearly = "Did you mean" in str(error)
        raise BayeslinError(f"{error} {'' if nearly else self._first.advice()}".rstrip())

    def require_unchanged(self) -> None:
        for reader, _ in self._parts:
            reader.origin.require_unchanged()

    def select(self, names: Sequence[str], labels: Collection[str] = ()) -> Source:
        if len(self._parts) > 1 or not self._first.small:
            return super().select(names, labels)
        (load,) = self.loaders(names, labels, whole=True)
        return self.in_memory(load(), labels)

    def loaders(
        self, names: Sequence[str], labels: Collection[str], whole: bool = False
    ) -> Iterator[Loader]:
        order = _names(*self._parts[0])
        own = {name: order[self.position(name)] for name in names}
        for reader, keys in self._parts:
            at = {name: i for i, name in enumerate(reader.names)}
            positions = {name: at[held] for name, held in own.items() if held in at}
            constants = {name: keys[held] for name, held in own.items() if held not in at}
            with reader.origin.reading():
                for load in reader.loaders(positions, labels, whole):
                    yield partial(_load, load, reader.origin, constants)


def _load(load: Loader, origin: Origin, constants: Keys) -> Block:
    with origin.reading():
        block = load()
    codes = np.zeros(block.size, np.int32)
    keys = {name: Text((value,), codes, untyped=True) for name, value in constants.items()}
    return block._replace(columns={**block.columns, **keys})


def _names(reader: Reader, keys: Keys) -> list[str]:
    return [*reader.names, *(key for key in keys if key not in reader.names)]


def _expand(given: str) -> list[tuple[str, Keys]]:
    """The files that a path stands for, in order of name."""
    path = given if os.path.exists(given) else os.path.expanduser(given)
    if path == "-" or (os.path.exists(path) and not os.path.isdir(path)):
        return [(path, {})]
    if os.path.isdir(path):
        root, matches = path, [path]
    else:
        root = os.path.dirname(re.split(r"[*?[]", path)[0])
        matches = glob.glob(path, recursive=True)
    files = {match for match in matches if os.path.isfile(match)}
    for folder in filter(os.path.isdir, matches):
        inside = glob.glob(os.path.join(glob.escape(folder), "**"), recursive=True)
        files.update(filter(os.path.isfile, inside))
    below = {file: Path(os.path.relpath(file, root or ".")).parts for file in sorted(files)}
    # Writers leave _SUCCESS, _metadata and _temporary/ beside the data.
    found = [
        (file, _keys(parts[:-1]))
        for file, parts in below.items()
        if not any(part.startswith("_") and "=" not in part for part in parts)
        or (file in matches and Path(file).suffix)
    ]
    if not found:
        raise BayeslinError(f"There is no file {'in ' if matches else ''}{given!r}.")
    return found


def _keys(folders: Sequence[str]) -> Keys:
    from urllib.parse import unquote

    pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
    return {key: value.replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in pairs}


def _open(path: str, options: File, alone: bool) -> Reader:
    try:
        origin = _origin(path, keep=alone)
    except OSError as error:
        raise BayeslinError(f"{path} cannot be opened: {error.strerror}.") from None
    with origin.reading():
        with origin.open() as stream:
            start = stream.read(16)
        signed = (reader for mark, reader in SIGNATURES.items() if start.startswith(mark))
        return next(signed, SUFFIXES.get(Path(path).suffix.lower(), Delimited))(origin, options)


def _origin(path: str, keep: bool) -> Origin:
    if path == "-":
        return _spool(sys.stdin.buffer, "standard input")
    if os.path.isfile(path) and (not keep or os.path.getsize(path) > EAGER_BYTES):
        return Origin(path)
    with open(path, "rb") as stream:
        return _spool(stream, path)


def _spool(stream: IO[bytes], name: str) -> Origin:
    """Keep what can be read only once: in memory, or if it is long in a temporary file."""
    content = stream.read(EAGER_BYTES + 1)
    if len(content) <= EAGER_BYTES:
        return Origin(name, content=content)
    import shutil
    import tempfile
    import weakref

    handle, path = tempfile.mkstemp(prefix="bayeslin-")
    try:
        with open(handle, "wb") as copy:
            copy.write(content)
            shutil.copyfileobj(stream, copy)
    except BaseException:
        os.remove(path)
        raise
    origin = Origin(path, name)
    weakref.finalize(origin, os.remove, path)
    return origin
