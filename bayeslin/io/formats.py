"""Files that store typed values: Parquet, Arrow, Excel and Stata."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from bayeslin.errors import BayeslinError, listed, unknown
from bayeslin.io.base import CHUNK_ROWS
from bayeslin.io.layout import HEAD_ROWS, find_header, likely_decimal, tidy
from bayeslin.io.options import File, option
from bayeslin.io.reader import EAGER_BYTES, Loader, Origin, Reader
from bayeslin.io.reading import Block, frame_block
from bayeslin.io.series import Raw, read_column
from bayeslin.io.text import Text

BATCH_VALUES = 1 << 21


class Parquet(Reader):
    """Polars reads a small file whole. Arrow streams a large one, in less memory than Polars."""

    def __init__(self, origin: Origin, options: File) -> None:
        super().__init__(origin, options)
        scan = self._scan()
        self._schema = scan.collect_schema()
        self.names = list(map(tidy, self._schema))
        self.small = origin.size <= EAGER_BYTES and (
            scan.select(pl.len()).collect().item() <= 32 * CHUNK_ROWS
        )

    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.origin.source, glob=False, hive_partitioning=False)

    def _batches(self, keys: list[str]) -> Iterator[Any]:
        import pyarrow.parquet as pq

        with self.origin.open_for_arrow() as stream:
            file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20)
            rows = max(2048, min(2 * CHUNK_ROWS, BATCH_VALUES // len(keys)))
            yield from file.iter_batches(rows, columns=keys)

    def _declared_order(self, key: str) -> list[str]:
        """The order of a pandas Categorical or an ordered dictionary, which Polars drops."""
        order: dict[str, None] = {}
        for batch in self._batches([key]):
            kind, written_by = batch[key].type, batch.schema.metadata or {}
            if not hasattr(kind, "ordered") or not (kind.ordered or b"pandas" in written_by):
                break
            order |= dict.fromkeys(batch[key].dictionary.to_pylist())
        return list(order)

    def loaders(
        self, positions: Mapping[str, int], labels: Collection[str], whole: bool
    ) -> Iterator[Loader]:
        stored = self._schema.names()
        keys = {name: stored[i] for name, i in positions.items()}
        types = {key: self._schema[key] for key in keys.values() or stored[:1]}
        for key, dtype in types.items():
            if dtype == pl.Categorical:
                order = self._declared_order(key)
                types[key] = pl.Enum(order) if order else pl.String()
        frames: Iterable[pl.DataFrame]
        if whole:
            frames = [self._scan().select(pl.selectors.by_name(*types)).collect()]
        else:
            frames = (
                pl.DataFrame(batch.select(list(types))) for batch in self._batches(list(types))
            )
        start = 1
        for frame in frames:
            columns = [c if c.dtype == types[c.name] else c.cast(types[c.name]) for c in frame]
            place = self.origin.place("row", range(start, start := start + len(frame)))
            yield partial(frame_block, pl.DataFrame(columns), keys, labels, place)


class Arrow(Parquet):
    def _scan(self) -> pl.LazyFrame:
        return pl.scan_ipc(self.origin.source, glob=False, hive_partitioning=False)

    def _batches(self, keys: list[str]) -> Iterator[Any]:
        import pyarrow as pa

        with self.origin.open_for_arrow() as stream:
            names = pa.ipc.open_file(stream).schema.names
            only = pa.ipc.IpcReadOptions(included_fields=sorted(map(names.index, keys)))
            file = pa.ipc.open_file(stream, options=only)
            yield from map(file.get_batch, range(file.num_record_batches))


class ArrowStream(Parquet):
    def _scan(self) -> pl.LazyFrame:
        with self.origin.open() as stream:
            return pl.read_ipc_stream(stream).lazy()

    def _batches(self, keys: list[str]) -> Iterator[Any]:
        import pyarrow as pa

        with self.origin.open_for_arrow() as stream:
            yield from pa.ipc.open_stream(stream)


class Stata(Reader):
    def __init__(self, origin: Origin, options: File) -> None:
        import pandas as pd

        super().__init__(origin, options)
        with origin.open() as stream, pd.read_stata(stream, iterator=True) as reader:
            self.names = list(reader.variable_labels())

    def loaders(
        self, positions: Mapping[str, int], labels: Collection[str], whole: bool
    ) -> Iterator[Loader]:
        import pandas as pd

        keys = {name: self.names[i] for name, i in positions.items()}
        with self.origin.open() as stream:
            frame = pd.read_stata(stream, columns=list(set(keys.values())) or self.names[:1])
        place = self.origin.place("row", range(1, len(frame) + 1))
        yield partial(frame_block, frame, keys, labels, place)


class Workbook(Reader):
    """One sheet. Its cells as text show the layout, and typed reads give the exact values."""

    def __init__(self, origin: Origin, options: File) -> None:
        super().__init__(origin, options)
        book = self._book()
        self._sheets = book.sheet_names
        for sheet in self._candidates():
            self._sheet = sheet
            cells = pl.DataFrame(self._load(book, 0, dtypes="string"))
            if len(cells):
                break
        filled = np.zeros(len(cells), bool)
        for column in cells:
            filled |= (column.str.strip_chars() != "").fill_null(False).to_numpy()
        rows = np.setdiff1d(np.flatnonzero(filled) + 1, np.array(options.skip, int))
        if not len(rows):
            raise BayeslinError(f"Sheet {self._sheet!r} of {origin.name} is empty.")
        head = {
            row: [(cell or "").strip() for cell in cells.row(row - 1)]
            for row in rows[:HEAD_ROWS].tolist()
        }
        self._header_row = find_header(head)
        self.names = list(map(tidy, head[self._header_row]))
        self.likely_decimal = likely_decimal(head, None)
        self._rows = rows[rows > self._header_row]
        self._cells = cells[self._rows - 1]

    def _book(self) -> Any:
        import fastexcel

        with self.origin.open() as stream:  # as bytes, so that the suffix does not pick the format
            return fastexcel.read_excel(stream.read())

    def _candidates(self) -> list[str]:
        sheet = self.options.sheet
        if sheet is None or sheet in self._sheets:
            return list(self._sheets) if sheet is None else [str(sheet)]
        if str(sheet).isdecimal() and 1 <= int(sheet) <= len(self._sheets):
            return [self._sheets[int(sheet) - 1]]
        raise unknown(f"sheet in {self.origin.name} called", str(sheet), self._sheets)

    def _load(self, book: Any, skip: int, **options: Any) -> Any:
        return book.load_sheet(
            self._sheet, header_row=None, skip_rows=skip, schema_sample_rows=None, **options
        )

    def _typed(self, wanted: list[int], dtype: str | None) -> dict[int, pl.Series]:
        if not wanted or not len(self._rows):
            return {i: self._cells.to_series(i) for i in wanted}
        first, chosen = int(self._rows[0]), set(wanted)
        sheet = self._load(
            self._book(), first - 1, dtypes=dtype, use_columns=lambda held: held.index in chosen
        )
        return dict(zip(wanted, pl.DataFrame(sheet)[self._rows - first], strict=True))

    def loaders(
        self, positions: Mapping[str, int], labels: Collection[str], whole: bool
    ) -> Iterator[Loader]:
        typed = self._typed(sorted(set(positions.values())), None)
        texts = {i: self._cells.to_series(i) for i in typed}
        mixed = [
            i
            for i, held in typed.items()
            if held.dtype == pl.String or held.null_count() > texts[i].null_count()
        ]
        numbers = self._typed(mixed, "float")
        columns: dict[str, Raw] = {}
        for name, i in positions.items():
            if i in numbers:
                columns[name] = Text(_exact(texts[i], numbers[i]), untyped=True)
            else:
                columns[name] = read_column(_whole_if_so(typed[i]), name, name in labels)
        place = self.origin.place(f"sheet {self._sheet!r}, row", self._rows.tolist())
        yield partial(Block, columns, len(self._rows), place)

    def advice(self) -> str:
        others = [repr(sheet) for sheet in self._sheets if sheet != self._sheet]
        choose = f" For {listed(others)}, use {option('sheet')}." if others else ""
        return (
            f"The names were read from row {self._header_row} of sheet {self._sheet!r}."
            f"{choose} To leave out rows above the names, use {option('skip')}."
        )


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """The text of a mixed column, with the digits that its numbers lost in becoming text."""
    rounded = text.cast(pl.Float64, strict=False) != numbers.cast(pl.Float64)
    return numbers.cast(pl.String).zip_with(rounded.fill_null(False), text)


def _whole_if_so(column: pl.Series) -> pl.Series:
    """Excel stores every number as a float."""
    if column.dtype.is_float() and ((column == column.floor()) & (column.abs() < 2**63)).all():
        return column.cast(pl.Int64)
    return column
