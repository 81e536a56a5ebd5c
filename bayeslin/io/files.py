"""Paths, globs, folders and standard input as one dataset."""

import glob
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from bayeslin.errors import BayeslinError, listed, unknown
from bayeslin.io import formats
from bayeslin.io.column_types import ColumnType
from bayeslin.io.delimited import Delimited
from bayeslin.io.header import tidy
from bayeslin.io.options import File
from bayeslin.io.origin import FileReader, Origin
from bayeslin.io.profiles import Conventions
from bayeslin.io.source import Batch, Source, Uses, type_stored
from bayeslin.io.stored import Text, Typed
from bayeslin.io.streaming import Loader, StreamedDataset

type Opener = Callable[[Origin, File, Collection[str]], FileReader]
type Keys = dict[str, str]  # the columns that folders such as year=2024 stand for

# Each format by how its files begin, and by its suffix if a damaged file may begin otherwise.
_FORMATS: list[tuple[bytes, str, Opener]] = [
    (rb"PAR1\x15", ".parquet", formats.Parquet),
    (rb"ARROW1\0|\xff{4}", ".arrow", formats.Arrow),
    (rb"PK\x03\x04|\xd0\xcf\x11\xe0", ".xlsx", formats.open_workbook),
    (rb"<stata_dta>", ".dta", formats.Stata),
    (rb"\$FL[23]", ".sav", formats.Spss),
    (rb"\0{12}\xc2\xea\x81\x60", ".sas7bdat", formats.Sas),
    (rb"HEADER RECORD\*{7}LIB", ".xpt", formats.SasTransport),
    (rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"', ".jsonl", formats.JsonLines),
]
_UNREAD = {
    "an R data file": (rb"X\n\0\0\0|RD[XAB]\d\n", ".rds .rda .rdata"),
    "a Python pickle": (rb"\x80[\x02-\x05]", ".pkl .pickle"),
    "a NumPy file": (rb"\x93NUMPY", ".npy .npz"),
    "an HDF5 or MATLAB file": (rb"\x89HDF|MATLAB \d", ".h5 .hdf5 .mat"),
    "a database": (rb"SQLite format|.{8}DUCK", ".sqlite .duckdb .mdb .accdb .dbf"),
    "a document": (rb"%PDF|\s*<[!?]|<html", ".pdf .docx .xml .html"),
    "an ORC or Avro file": (rb"ORC[\0\n]|Obj\x01", ".orc .avro"),
    "an archive": (rb"7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd", ".7z .rar .zst .tar .tgz"),
}


class FileDataset(StreamedDataset):
    def __init__(self, options: File, wanted: Collection[str]) -> None:
        found = find_files(options)
        self.paths = [os.path.abspath(path) for path, _ in found if path != "-"]
        self._parts = [
            (_open(path, options, wanted, len(found) == 1), keys) for path, keys in found
        ]
        self.identity = options, [reader.origin.identity for reader, _ in self._parts]
        self._first = self._parts[0][0]
        self._order = _names(*self._parts[0])
        for reader, keys in self._parts[1:]:
            if different := (set(self._order) ^ set(_names(reader, keys))) - {""}:
                raise BayeslinError(
                    f"{reader.origin.name} and {self._first.origin.name} have different columns: "
                    f"only one of them has {listed(map(repr, sorted(different)))}."
                )
        super().__init__(self._order)
        self.is_costly = not any(isinstance(reader, formats.Parquet) for reader, _ in self._parts)
        self._by_case: dict[str, list[str]] = {}
        for name in self.names:
            self._by_case.setdefault(name.casefold(), []).append(name)
        marks = zip(*((r.likely_decimal, r.shown_decimal) for r, _ in self._parts), strict=True)
        agreed = (set(each) - {None} for each in marks)
        whole = [word for word in options.na if word.lstrip("-").isdecimal()]
        # To call -999 missing is to call -999.00 missing too.
        na = (*options.na, *(w + d + "0" * n for w in whole for d in ".," for n in range(1, 7)))
        likely, shown = (each.pop() if len(each) == 1 else None for each in agreed)
        self.conventions = Conventions(
            True, na, options.decimal, options.date_format, likely, shown
        )

    def resolve(self, name: str) -> str:
        trimmed = tidy(name)
        alike = self._by_case.get(trimmed.casefold(), [])
        if trimmed in alike or len(alike) == 1:
            return trimmed if trimmed in alike else alike[0]
        error = unknown("column", name, filter(None, self.names))
        raise BayeslinError(f"{error} {self._first.advice()}".rstrip())

    def label(self, name: str) -> str:
        return self._first.labels.get(self.resolve(name), "")

    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(note for reader, _ in self._parts for note in reader.notes))

    def require_unchanged(self) -> None:
        for reader, _ in self._parts:
            reader.origin.require_unchanged()

    def select(self, uses: Uses) -> Source:
        positions = next(self._located(uses))[1].values()
        if len(self._parts) > 1 or not self._first.is_read_whole(positions):
            return super().select(uses)
        (load,) = self.loaders(uses, whole=True)
        return self.held(load(), uses, notes=self.notes(), shared=False)

    def _located(self, uses: Uses) -> Iterator[tuple[FileReader, dict[str, int], Keys]]:
        """For each file, the position of each column in it, or else its folder's value."""
        own = {name: self._order[self.position(name)] for name in uses}
        for reader, keys in self._parts:
            at = {name: i for i, name in enumerate(reader.names)}
            positions = {name: at[held] for name, held in own.items() if held in at}
            yield (
                reader,
                positions,
                {name: keys[held] for name, held in own.items() if held not in at},
            )

    def stored_types(self, uses: Uses) -> dict[str, ColumnType]:
        found: dict[str, list[ColumnType]] = {name: [] for name in uses}
        for reader, positions, _ in self._located(uses):
            batch = reader.schema(positions, {name: uses[name] for name in positions})
            for name, stored in batch.columns.items() if batch else ():
                found[name] += [type_stored(stored)] if isinstance(stored, Typed) else []
        return {
            n: each[0] for n, each in found.items() if each and each == each[:1] * len(self._parts)
        }

    def loaders(self, uses: Uses, whole: bool = False) -> Iterator[Loader]:
        for reader, positions, constants in self._located(uses):
            with reader.origin.reading():
                for load in reader.loaders(positions, {n: uses[n] for n in positions}, whole):
                    yield partial(_load, load, reader.origin, constants, uses)


def _load(load: Loader, origin: Origin, constants: Keys, uses: Uses) -> Batch:
    with origin.reading():
        batch = load()
    keys = {name: pa.repeat(value, batch.size) for name, value in constants.items()}
    texts = {name: c if uses[name] == "written" else Text(c, True) for name, c in keys.items()}
    return batch._replace(columns={**batch.columns, **texts})


def _names(reader: FileReader, keys: Keys) -> list[str]:
    return [*reader.names, *(key for key in keys if key not in reader.names)]


def _open(path: str, options: File, wanted: Collection[str], alone: bool) -> FileReader:
    origin = Origin(path, keep=alone)
    with origin.reading():
        start = origin.start()
        for what, (mark, suffixes) in _UNREAD.items():
            if re.match(mark, start) or origin.suffix in suffixes.split():
                raise BayeslinError(
                    f"{origin.name} is {what} ({origin.suffix or suffixes.split()[0]}), which "
                    "bayeslin does not read. Save the table as CSV or Parquet."
                )
        signed = [opener for mark, _, opener in _FORMATS if re.match(mark, start)]
        named = [opener for _, suffix, opener in _FORMATS if suffix == origin.suffix]
        return [*signed, *named, Delimited][0](origin, options, wanted)


def find_files(options: File) -> list[tuple[str, Keys]]:
    given = [options.path] if isinstance(options.path, str | os.PathLike) else options.path
    if not given:
        raise BayeslinError("The list of files is empty.")
    return [each for path in given for each in _expand(os.fspath(path))]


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
    for near in (Path(root).absolute(), *Path(root).absolute().parents, *map(Path, matches)):
        if os.path.isdir(near / "_delta_log") or any(near.glob("metadata/*.metadata.json")):
            raise BayeslinError(
                f"{given!r} is in a Delta or Iceberg table, whose folder keeps files that it has "
                "removed. Open it with polars.scan_delta or polars.scan_iceberg, and pass that."
            )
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

    pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
    return {key: value.replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in pairs}
