"""Arrays as pandas objects. pandas loads on first use, so printing a fit never waits for it."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from bayeslin.arrays import Array
from bayeslin.errors import BayeslinError

type Series = Any
type DataFrame = Any


@lru_cache(maxsize=64)
def _index(names: tuple[str, ...]) -> Any:
    """Building one is slow. Each Series gets a view, which has a name of its own."""
    import pandas as pd

    return pd.Index(names)


def series(values: Array | Sequence[float], names: Any, name: str | None = None) -> Series:
    """A new Series each time, so that nothing the user does to one reaches the result."""
    import pandas as pd

    index = _index(names).view() if isinstance(names, tuple) else names
    return pd.Series(np.array(values), index, name=name, copy=False)


def frame(columns: Mapping[str, Any], names: Any = None, copy: bool = True) -> DataFrame:
    import pandas as pd

    rows = list(names) if isinstance(names, tuple) else names
    table = pd.DataFrame(dict(enumerate(columns.values())), rows, copy=copy)
    table.columns = _index(tuple(columns)).view()
    return table


def matrix(values: Array, rows: Any, columns: Any, copy: bool = True) -> DataFrame:
    import pandas as pd

    rows, columns = (list(axis) if isinstance(axis, tuple) else axis for axis in (rows, columns))
    return pd.DataFrame(values, rows, columns, copy=copy)


def records(rows: Mapping[Any, Mapping[str, Any]]) -> DataFrame:
    import pandas as pd

    return pd.DataFrame(list(rows.values()), list(rows))


def keyed(keys: Sequence[tuple[Any, ...]], names: Sequence[str]) -> Any:
    import pandas as pd

    index = pd.MultiIndex.from_tuples(keys, names=names)
    return index.get_level_values(0) if len(names) == 1 else index


def levels(names: Sequence[str], columns: Sequence[Sequence[Any]], kinds: Sequence[str]) -> Any:
    """An index of a grouping's levels. Dates that were read as numbers become dates again."""
    import pandas as pd

    each = [
        pd.to_datetime(np.array(column), unit="D").round("ms") if kind == "date" else list(column)
        for column, kind in zip(columns, kinds, strict=True)
    ]
    return (
        pd.MultiIndex.from_arrays(each, names=names)
        if names[1:]
        else pd.Index(*each, name=names[0])
    )


def row_labels(index: Any, positions: Array) -> Any:
    return positions if index is None else index[positions]


def require_level(level: Any) -> float:
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise BayeslinError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    return float(level)
