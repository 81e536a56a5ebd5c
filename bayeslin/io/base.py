"""What every kind of data offers: named columns, and passes over their chunks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from bayeslin.errors import unknown
from bayeslin.io.columns import Chunk, Kind
from bayeslin.parallel import merge_in_tree, ordered_map

CHUNK_ROWS = 32_768


class TypesRevised(Exception):
    """Late rows changed a column's kind. Selecting again from the same Table gets it right."""


class Source(ABC):
    """Chosen columns of a table, which can be passed over any number of times."""

    kinds: Mapping[str, Kind]
    notes: tuple[str, ...] = ()
    size: int | None = None  # the number of rows, if they are in memory
    index: Any = None  # a pandas index that labels the rows, if there is one

    @abstractmethod
    def chunks(self) -> Iterator[Chunk]:
        """The non-empty chunks, in order."""

    def map[T](self, work: Callable[[Chunk], T]) -> Iterator[T]:
        """`work` on every chunk, in parallel, with the results in order."""
        return ordered_map(work, self.chunks())

    def reduce[T](self, work: Callable[[Chunk], T | None], merge: Callable[[T, T], T]) -> T | None:
        """Merge the results of `work`, earlier rows on the left. None stands for no rows."""
        return merge_in_tree(merge, self.map(work))

    def positioned(self) -> "Source":
        """The same rows, with each chunk's `start` counted from the first row of all."""
        return self


class Table(ABC):
    """Data whose column names are known and whose rows need not have been read."""

    names: Sequence[str]

    def resolve(self, name: str) -> str:
        """The table's own name for the column that the user called `name`."""
        if name not in self.names:
            raise unknown("column", name, self.names)
        return name

    @abstractmethod
    def select(self, names: Sequence[str], labels: Collection[str] = ()) -> Source:
        """The columns that `names` resolve to, keyed by `names`.

        Those also in `labels` arrive as Labels whatever they hold, and may mix numbers and words.
        """
