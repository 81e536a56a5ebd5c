"""A column of text whose meaning is not yet settled."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.io.columns import Labels
from bayeslin.io.spellings import parse


def factorise_strings(series: Any) -> Labels:
    import polars as pl

    words = series.unique(maintain_order=True).drop_nulls()
    codes = series.cast(pl.Enum(words)).to_physical().cast(pl.Int32).fill_null(-1)
    return Labels(codes.to_numpy(), tuple(words.to_list()))


class Text:
    """Distinct words with a code for each row, or without codes a Polars column of all the rows.

    The second form spares a file's numbers from being hashed. Text is `untyped` if it comes from
    a format that has no other way to hold a number.
    """

    def __init__(self, words: Any, codes: Array | None = None, untyped: bool = False) -> None:
        self._words, self._codes, self.untyped = words, codes, untyped
        self._parsed: dict[str, Array] = {}

    def __len__(self) -> int:
        return len(self._words if self._codes is None else self._codes)

    @cached_property
    def distinct(self) -> Labels:
        if self._codes is None:
            return factorise_strings(self._words)
        return Labels(self._codes, self._words)

    @cached_property
    def series(self) -> Any:
        import polars as pl

        return self._words if self._codes is None else pl.Series(self._words, dtype=pl.String)

    def head(self, count: int) -> list[str]:
        """Some of the first words, at no cost."""
        return [word for word in list(self._words[:count]) if word]

    def word(self, row: int) -> str:
        return str(self._words[row if self._codes is None else self._codes[row]])

    def take(self, rows: Array) -> Labels:
        if self._codes is None:
            return factorise_strings(self._words.gather(rows))
        return self.distinct[rows]

    def find(self, word: str) -> int:
        """The first row that holds a word, with or without spaces round it."""
        at = next(i for i, held in enumerate(self._words) if held and held.strip() == word)
        return at if self._codes is None else int((self._codes == at).argmax())

    def parse(self, spelling: str, na: Sequence[str]) -> Array:
        """Each row's value, which is NaN if it is missing or not so spelt."""
        if spelling not in self._parsed:
            values = parse(self.series, spelling)
            if na:
                marked = self.series.str.strip_chars().is_in(list(na)).fill_null(False)
                values = np.where(marked.to_numpy(), np.nan, values)
            if self._codes is not None:
                values = np.append(values, np.nan)[self._codes]
            self._parsed[spelling] = values
        return self._parsed[spelling]
