"""Predictions from file to file, a block at a time."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from bayeslin.analysis.predictions import predict_all, prediction_notes
from bayeslin.design.binding import with_column, with_new_rows
from bayeslin.design.rows import Block, Rows, no_rows
from bayeslin.errors import BayeslinError
from bayeslin.io.columns import Column, Labels
from bayeslin.moments.targets import Prediction
from bayeslin.render.files import atomic_path
from bayeslin.render.spreadsheet import spreadsheet_safe
from bayeslin.results.comparison import Comparison
from bayeslin.results.labels import require_level


def write_predictions(
    model: Any,
    data: Any,
    output: str | None,
    keep: Sequence[str],
    level: float,
    weights: str | None,
) -> list[str]:
    """Returns the notes."""
    suffix = Path(output).suffix.lower() if output else ".csv"
    if suffix not in (".csv", ".parquet"):
        raise BayeslinError(f"--output must end in .csv or .parquet, and {output!r} does not.")
    results = (
        {"": model.ols, "bayes_": model.bayes} if isinstance(model, Comparison) else {"": model}
    )
    fits, level = (
        {prefix: result._fitted for prefix, result in results.items()},
        require_level(level),
    )
    last, as_text = list(fits.values())[-1], suffix == ".csv"
    if taken := {"extrapolated", *(p + name for p in fits for name in Prediction._fields)} & set(
        keep
    ):
        raise BayeslinError(f"--keep {min(taken)} has the name of an output column. Rename it.")

    def write(rows: Rows) -> list[str]:
        for name in keep:
            rows = with_column(rows, name)
        reader, kinds, inestimable = rows.reader, rows.source.kinds, list[int]()

        def work(block: Block) -> pl.DataFrame:
            chunk = block.rows.chunk
            columns: dict[str, Any] = {
                spreadsheet_safe(name) if as_text else name: _kept(
                    chunk.columns[name], kinds[name], as_text
                )
                for name in keep
            }
            for prefix, fitted in fits.items():
                own = (
                    block
                    if fitted.basis is last.basis
                    else reader.build(block.rows, fitted.basis.shift)
                )
                predicted = predict_all(fitted, own, level)
                columns |= zip(
                    (prefix + name for name in Prediction._fields), predicted.values, strict=True
                )
                if not prefix:
                    columns["extrapolated"] = predicted.extrapolated
                    inestimable.append(predicted.inestimable)
            return pl.DataFrame(columns, nan_to_null=True)

        _write(rows.map(work, last.basis.shift, empty=True), output, as_text)
        return prediction_notes(last, rows, sum(inestimable))

    return with_new_rows(write, last.design, data, {"weights": weights}, also=last.scale_design)


def _kept(column: Column, kind: str, as_text: bool) -> pl.Series:
    if not isinstance(column, Labels):
        values = pl.Series(column, nan_to_null=True)
        return (values * 86_400_000).round().cast(pl.Datetime("ms")) if kind == "date" else values
    texts = [
        spreadsheet_safe(v) if as_text and isinstance(v, str) else str(v) for v in column.levels
    ]
    return pl.Series([*texts, None], dtype=pl.String).gather(
        column.codes.astype(int) % (len(texts) + 1)
    )


def _write(frames: Iterator[pl.DataFrame], output: str | None, as_text: bool) -> None:
    if (first := next(frames, None)) is None:
        raise no_rows({})
    with ExitStack() as stack:
        target = stack.enter_context(atomic_path(output)) if output else None
        file = stack.enter_context(target.open("wb")) if target else sys.stdout.buffer
        if as_text:
            for frame in chain([first], frames):
                file.write(frame.write_csv(include_header=frame is first).encode())
            return
        from pyarrow.parquet import ParquetWriter

        writer = stack.enter_context(
            ParquetWriter(file, first.to_arrow().schema, use_dictionary=False)
        )
        for frame in chain([first], frames):
            writer.write_table(frame.to_arrow().cast(writer.schema))
