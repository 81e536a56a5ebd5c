"""Files that store typed values: Parquet, Arrow, JSON lines, Excel, Stata, SPSS and SAS."""

import io
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, TextIO

import numpy as np
import pyarrow as pa

from bayeslin.errors import BayeslinError, listed, unknown
from bayeslin.io.columns import Labels, Locate, Use, name_row
from bayeslin.io.delimited import Delimited
from bayeslin.io.frames import frame_batch
from bayeslin.io.header import tidy
from bayeslin.io.options import File, option
from bayeslin.io.origin import FileReader, Origin
from bayeslin.io.source import CHUNK_ROWS, Batch, Uses
from bayeslin.io.stored import Typed
from bayeslin.io.streaming import KEPT_BYTES, Loader

BATCH_VALUES = 1 << 21


class Parquet(FileReader):
    _metadata: Any = None

    def __init__(self, origin: Origin, options: File, wanted: Collection[str]) -> None:
        super().__init__(origin, options, wanted)
        with origin.open_for_arrow() as stream:
            self._schema, rows = self._describe(stream)
        self.names = list(map(tidy, self._schema.names))
        self.is_small = origin.is_small and rows <= 32 * CHUNK_ROWS
        self._rows = rows

    def is_read_whole(self, positions: Collection[int]) -> bool:
        """Columns that fit in memory are held, so that later passes need not decode them again."""
        return self.is_small or 0 < 8 * self._rows * len(positions) <= KEPT_BYTES

    def _describe(self, stream: Any) -> tuple[Any, int]:
        import pyarrow.parquet as pq

        file = pq.ParquetFile(stream)
        self._metadata = file.metadata
        return file.schema_arrow, file.metadata.num_rows

    def _batches(self, stream: Any, keys: list[str], whole: bool) -> Iterator[Any]:
        import pyarrow.parquet as pq

        file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20)
        rows = max(2048, min(2 * CHUNK_ROWS, BATCH_VALUES // len(keys)))
        return iter([file.read(keys)] if whole else file.iter_batches(rows, columns=keys))

    def _keys(self, positions: Mapping[str, int]) -> dict[str, str]:
        return {name: self._schema.field(at).name for name, at in positions.items()}

    def schema(self, positions: Mapping[str, int], uses: Uses) -> Batch:
        empty = pa.Table.from_batches([], self._schema)
        return frame_batch(empty, self._keys(positions), uses, name_row)

    def loaders(self, positions: Mapping[str, int], uses: Uses, whole: bool) -> Iterator[Loader]:
        keys, start = self._keys(positions), 1
        with self.origin.open_for_arrow() as stream:
            read = list(dict.fromkeys(keys.values())) or self._schema.names[:1]
            for size, batch in self._pieces(stream, read, whole):
                place = self.origin.place("row", range(start, start := start + size))
                yield partial(_loaded, batch, keys, uses, place)

    def _pieces(self, stream: Any, keys: list[str], whole: bool) -> Iterator[tuple[int, Any]]:
        """Runs of rows, and how to get each. Row groups of a handy size are left to the threads."""
        about = self._metadata
        sizes = [about.row_group(i).num_rows for i in range(about.num_row_groups)] if about else []
        is_handy = sizes and CHUNK_ROWS <= np.median(sizes) <= max(sizes) <= BATCH_VALUES / len(
            keys
        )
        if is_handy and not whole and isinstance(stream, pa.OSFile):
            return ((size, partial(self._row_group, i, keys)) for i, size in enumerate(sizes))
        return ((len(b), b.slice) for b in self._batches(stream, keys, whole))

    def _row_group(self, at: int, keys: list[str]) -> Any:
        import pyarrow.parquet as pq

        with self.origin.open_for_arrow() as stream:
            file = pq.ParquetFile(stream, metadata=self._metadata, pre_buffer=False)
            return file.read_row_group(at, keys, use_threads=False)


def _loaded(rows: Callable[[], Any], keys: Mapping[str, str], uses: Uses, place: Locate) -> Batch:
    return frame_batch(rows(), keys, uses, place)


class Arrow(Parquet):
    """An Arrow file, or a stream, which is the same without an index of its batches."""

    def _open(self, stream: Any, keys: list[str] | None = None) -> Any:
        fields = sorted(map(self._schema.names.index, keys)) if keys else None
        is_file = self.origin.start().startswith(b"ARROW1")
        opener = pa.ipc.open_file if is_file else pa.ipc.open_stream
        return opener(stream, options=pa.ipc.IpcReadOptions(included_fields=fields))

    def _describe(self, stream: Any) -> tuple[Any, int]:
        return self._open(stream).schema, 0

    def _batches(self, stream: Any, keys: list[str], whole: bool) -> Iterator[Any]:
        file = self._open(stream, keys)
        if whole or not hasattr(file, "get_batch"):
            return iter([file.read_all()] if whole else file)
        return map(file.get_batch, range(file.num_record_batches))


class JsonLines(FileReader):
    """One object a line, or one array of them. pandas lets a field hold a mixture of types."""

    def __init__(self, origin: Origin, options: File, wanted: Collection[str]) -> None:
        import pandas as pd

        super().__init__(origin, options, wanted)
        with io.TextIOWrapper(origin.open(), options.encoding or "utf-8-sig") as text:
            lines = b"[" not in origin.start().split(b"{")[0]
            self._frame = pd.read_json(text, lines=lines, dtype=False, precise_float=True)
        self.names = [tidy(str(name)) for name in self._frame.columns]

    def loaders(self, positions: Mapping[str, int], uses: Uses, whole: bool) -> Iterator[Loader]:
        keys = {name: self._frame.columns[at] for name, at in positions.items()}
        place = self.origin.place("record", range(1, len(self._frame) + 1))
        yield partial(frame_batch, self._frame, keys, uses, place)


class Stata(FileReader):
    """Stata, SPSS and SAS files, whose numbers may have labels."""

    function = "read_dta"

    def __init__(self, origin: Origin, options: File, wanted: Collection[str]) -> None:
        super().__init__(origin, options, wanted)
        about = self._read(metadataonly=True)[1]
        self.names = about.column_names
        self.labels = {n: tidy(text) for n, text in about.column_names_to_labels.items() if text}

    def _read(self, **options: Any) -> Any:
        import pyreadstat

        if self.function == "read_dta":  # pyreadstat knows only some of Stata's date formats
            options["disable_datetime_conversion"] = True
        if self.options.encoding:
            options["encoding"] = self.options.encoding
        with self.origin.open() as stream:
            return getattr(pyreadstat, self.function)(stream, **options)

    def loaders(self, positions: Mapping[str, int], uses: Uses, whole: bool) -> Iterator[Loader]:
        keys = {name: self.names[at] for name, at in positions.items()}
        frame, about = self._read(usecols=list(set(keys.values())) or self.names[:1])
        for key in frame:
            if about.readstat_variable_types[key] == "float" and frame[key].dtype.kind in "fO":
                frame[key] = frame[key].astype(np.float32)
            if dated := re.match(r"%-?t?([cCdwmqhy])", about.original_variable_types[key] or ""):
                frame[key] = _stata_dates(frame[key].to_numpy(float), dated[1].lower())
        batch = frame_batch(frame, keys, uses, self.origin.place("row", range(1, len(frame) + 1)))
        for name, key in keys.items():
            labels = about.variable_value_labels.get(key)
            if labels and uses[name] not in ("number", "written"):
                labelled = self._labelled(frame[key], labels, name, uses[name])
                batch = batch._replace(columns={**batch.columns, **labelled})
        yield lambda: batch

    def _labelled(
        self, codes: Any, labels: Mapping[Any, str], name: str, use: Use
    ) -> dict[str, Typed]:
        """A column is labels only if every value that occurs has one."""
        present = sorted(codes.dropna().unique().tolist())
        if use == "numeric" and set(present) <= {0, 1}:
            meanings = listed(
                f"{code:g} for {labels[code]!r}" for code in present if code in labels
            )
            self.notes[f"Column {name!r} is taken as its codes: {meanings}."] = None
        elif use == "label" or set(present) <= labels.keys():
            held = Labels(codes.astype("category").cat.codes.to_numpy(), (), declared=True)
            return {
                name: Typed("label", held.renamed([labels.get(code, code) for code in present]))
            }
        elif some := [
            f"{code:g} ({labels[code]!r})"
            for code in present
            if code in labels and not isinstance(code, str)
        ]:
            self.notes[
                f"Column {name!r} is taken as numbers, since only {listed(some)} has a label."
            ] = None
        return {}


class Spss(Stata):
    function = "read_sav"


class Sas(Stata):
    function = "read_sas7bdat"


class SasTransport(Stata):
    function = "read_xport"


def _stata_dates(counts: Any, unit: str) -> Any:
    """Stata counts milliseconds, days, weeks, months, quarters or half years from 1960."""
    if unit in "cd":
        return np.datetime64("1960", "ms") + (counts * (1 if unit == "c" else 86_400_000)).astype(
            "m8[ms]"
        )
    a_year = {"y": 1, "h": 2, "q": 4, "m": 12, "w": 52}[unit]
    years, steps = np.divmod(counts - 1960 * (unit == "y"), a_year)
    within = (
        (7 * steps).astype("m8[D]") if unit == "w" else (steps * (12 // a_year)).astype("m8[M]")
    )
    return (np.datetime64("1960") + years.astype("m8[Y]") + within).astype("M8[s]")


class Sheet(Delimited):
    """A sheet is written out as text, so that it is read by the same rules as a text file."""

    def __init__(
        self, origin: Origin, options: File, wanted: Collection[str], book: Any, name: str
    ) -> None:
        import pyarrow.compute as pc
        from pyarrow import csv

        def load(dtype: str) -> Any:
            sheet = book.load_sheet(name, dtypes=dtype, header_row=None, skip_rows=0)
            self.is_visible = sheet.visible == "visible"
            return pa.record_batch(sheet).columns

        columns = []
        for text, numbers in zip(load("string"), load("float"), strict=True):
            # A number loses digits in becoming text, which shows where it has a decimal point.
            rounded = pc.and_(
                pc.match_substring_regex(text, r"^-?(\d+\.\d+|0)$"), numbers.is_valid()
            )
            exact = pc.if_else(rounded, numbers.cast(pa.string()), text)
            columns.append(pc.replace_substring_regex(exact, r"[\r\n]+", " "))
        content = io.BytesIO()
        table = pa.Table.from_arrays(columns, list(map(str, range(len(columns)))))
        csv.write_csv(table, content, csv.WriteOptions(include_header=False, delimiter="\t"))
        self._text, self.unit = content.getvalue().decode(), f"sheet {name!r}, row"
        self.name, self.others = name, [other for other in book.sheet_names if other != name]
        super().__init__(origin, replace(options, sep="\t"), wanted)
        self.is_small = True

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        yield io.StringIO(self._text)

    def advice(self) -> str:
        others = listed(map(repr, self.others))
        return super().advice() + (f" For {others}, use {option('sheet')}." if others else "")


def open_workbook(origin: Origin, options: File, wanted: Collection[str]) -> Sheet:
    """The first visible sheet that is not empty, unless just one other has the wanted columns."""
    import fastexcel

    with origin.open() as stream:  # as bytes, so that the suffix does not pick the format
        book = fastexcel.read_excel(stream.read())
    names, given = book.sheet_names, options.sheet
    if given is not None:
        if given not in names and not (str(given).isdecimal() and 1 <= int(given) <= len(names)):
            raise unknown(f"sheet in {origin.name} called", str(given), names)
        return Sheet(
            origin, options, wanted, book, given if given in names else names[int(given) - 1]
        )
    sheets: list[Sheet] = []
    for name in names:
        with suppress(BayeslinError):  # it is empty
            sheet = Sheet(origin, options, wanted, book, name)
            sheets += [sheet] * sheet.is_visible
        if len(sheets) == 1 and sheets[0].header.score[0] == len(wanted):
            return sheets[0]
    if not sheets:
        raise BayeslinError(f"{origin.name} has no visible sheet that holds anything.")
    most = max(sheet.header.score[0] for sheet in sheets)
    best, *rivals = (sheet for sheet in sheets if sheet.header.score[0] == most)
    if rivals and most == len(wanted):
        which = listed(repr(sheet.name) for sheet in (best, *rivals))
        raise BayeslinError(
            f"In {origin.name}, {which} each have these columns. Choose with {option('sheet')}."
        )
    best.notes[f"The rows are from sheet {best.name!r}, which alone has the columns used."] = None
    return best
