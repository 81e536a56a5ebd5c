"""What each file format offers, and the file that it reads."""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

from bayeslin.errors import BayeslinError
from bayeslin.io.options import File, option
from bayeslin.io.reading import Block
from bayeslin.io.spellings import POINT

EAGER_BYTES = 32 << 20

# Reading is in order, and the parsing that a loader does can run on any thread.
type Loader = Callable[[], Block]


class Origin:
    """A file as it was when opened: its bytes if they were kept, or else its size and time."""

    def __init__(self, path: str, name: str | None = None, content: bytes | None = None) -> None:
        self.path, self.name, self.content = os.path.abspath(path), name or path, content
        self._stamp = self._stat() if content is None else (len(content), 0)
        self.size = self._stamp[0]

    @property
    def source(self) -> str | bytes:
        return self.path if self.content is None else self.content

    def open(self) -> IO[bytes]:
        return open(self.path, "rb") if self.content is None else io.BytesIO(self.content)

    def open_for_arrow(self) -> Any:
        """Arrow's own kind of file, which its threads read without Python's lock."""
        import pyarrow as pa

        return pa.OSFile(self.path) if self.content is None else pa.BufferReader(self.content)

    def _stat(self) -> tuple[int, int]:
        status = os.stat(self.path)
        return status.st_size, status.st_mtime_ns

    def require_unchanged(self) -> None:
        if self.content is None and not (os.path.exists(self.path) and self._stat() == self._stamp):
            raise BayeslinError(
                f"{self.name} was changed or removed after it was first read, and this result "
                "needs the rows as they were. Fit again on a file that stays as it is."
            )

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Whatever a library raises on a damaged file becomes an error that names the file."""
        self.require_unchanged()
        try:
            yield
        except UnicodeError as error:
            raise BayeslinError(
                f"{self.name} is not {getattr(error, 'encoding', 'readable')} text. Save it as "
                f"UTF-8, or name its encoding, as with {option('encoding', 'cp1252')}."
            ) from None
        except Exception as error:
            self.require_unchanged()
            if isinstance(error, BayeslinError | MemoryError | ImportError):
                raise
            cause = str(error).partition("\n")[0].rstrip(".")
            raise BayeslinError(
                f"{self.name} cannot be read, and may be damaged or cut short: {cause}."
            ) from error
        self.require_unchanged()

    def place(self, unit: str, numbers: Sequence[int]) -> Callable[[int], str]:
        """Rows are named in reports, which should not show the user's own folders."""
        *folders, name = self.name.replace(os.sep, "/").split("/")
        return partial(_place, unit, numbers, "/".join([*(f for f in folders if "=" in f), name]))


def _place(unit: str, numbers: Sequence[int], name: str, row: int) -> str:
    return f"{unit} {numbers[row]} of {name}"


class Reader(ABC):
    """One file, whose column names are known."""

    names: Sequence[str] = ()
    small = True  # whether to read all its rows at once
    likely_decimal: str | None = POINT

    def __init__(self, origin: Origin, options: File) -> None:
        self.origin, self.options = origin, options

    @abstractmethod
    def loaders(
        self, positions: Mapping[str, int], labels: Collection[str], whole: bool
    ) -> Iterator[Loader]:
        """The columns at `positions`, in blocks, or in exactly one if `whole`."""

    def advice(self) -> str:
        """Why a column may not have been found."""
        return ""
