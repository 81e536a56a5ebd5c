"""Predictions from file to file, a block at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any, cast

import polars as pl

from bayeslin.analysis.predictions import predict_all, predicted_columns, prediction_notes
from bayeslin.cli.output import standard_output
from bayeslin.design.row_mask import no_rows
from bayeslin.design.rows import Block
from bayeslin.errors import BayeslinError
from bayeslin.io.source import SECOND_KEY
from bayeslin.render.files import atomic_path
from bayeslin.render.spreadsheet import FORMULA_START, spreadsheet_safe
from bayeslin.results.comparison import Comparison
from bayeslin.results.labels import require_level


def write_predictions(
    model: Any,
    data: Any,
    output: str | None,
    keep: Sequence[str],
    level: float,
    weights: str | None,
    scale: str,
) -> list[str]:
    """Returns the notes."""
    suffix = Path(output).suffix.lower() if output else ".csv"
    if suffix not in (".csv", ".parquet"):
        raise BayeslinError(f"--output must end in .csv or .parquet, and {output!r} does not.")
    results = (
        {"": model.ols, "bayes_": model.bayes} if isinstance(model, Comparison) else {"": model}
    )
    fits = {prefix: result._regression for prefix, result in results.items()}
    level = require_level(level)
    last, as_text = list(fits.values())[-1], suffix == ".csv"
    if taken := {
        "extrapolated",
        *(p + name for p in fits for name in predicted_columns(scale)),
    } & set(keep):
        raise BayeslinError(f"--keep {min(taken)} has the name of an output column. Rename it.")
    rows = last.new_rows(data, weights, written := list(dict.fromkeys(keep)))
    counts = list[Counter[str]]()

    def work(block: Block) -> pl.DataFrame:
        columns: dict[str, Any] = {}
        for name in written:
            kept = pl.Series(cast(Any, block.rows.chunk.columns[SECOND_KEY + name]))
            columns[spreadsheet_safe(name) if as_text else name] = _safe(kept) if as_text else kept
        for prefix, regression in fits.items():
            shares_shift = regression.basis is last.basis
            own = block if shares_shift else rows.builder.build(block.rows, regression.basis.shift)
            predicted = predict_all(regression, own, level, scale)
            columns |= zip(
                (prefix + n for n in predicted_columns(scale)), predicted.values, strict=True
            )
            if not prefix:
                columns["extrapolated"] = predicted.extrapolated
                counts.append(predicted.counts)
        return pl.DataFrame(columns, nan_to_null=True)

    _write(rows.map(work, last.basis.shift, empty=True), output, as_text)
    return prediction_notes(last, rows, sum(counts, Counter()), scale)


def _safe(column: pl.Series) -> pl.Series:
    """Text as it was written, but for an apostrophe before what a spreadsheet would run."""
    if column.dtype.is_nested():
        raise BayeslinError("A kept column holds lists, which CSV cannot. Write a .parquet file.")
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.cast(pl.String)
    is_risky = text.str.contains(f"^(?:{FORMULA_START})") & text.cast(float, strict=False).is_null()
    return ("'" + text).zip_with(is_risky, text).replace("", None)


def _write(frames: Iterator[pl.DataFrame], output: str | None, as_text: bool) -> None:
    if (first := next(frames, None)) is None:
        raise no_rows({})
    with ExitStack() as stack:
        target = stack.enter_context(atomic_path(output)) if output else None
        file = stack.enter_context(target.open("wb")) if target else standard_output().buffer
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
