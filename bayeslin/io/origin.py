"""A file as it was when opened, and what the reader of each format offers."""

import bz2
import gzip
import io
import lzma
import os
import shutil
import sys
import tempfile
import weakref
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

from bayeslin.errors import BayeslinError, listed
from bayeslin.io.columns import Locate
from bayeslin.io.options import File, option
from bayeslin.io.source import Batch, Uses
from bayeslin.io.spellings import POINT
from bayeslin.io.streaming import Loader

EAGER_BYTES = 32 << 20

_UNPACKERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


def arrow_reader(content: bytes) -> Any:
    """A copy in Arrow's own memory.

    Arrow's threads can outlast a read. One that frees Python's memory as Python exits waits for the
    lock for ever, and the process hangs.
    """
    import pyarrow as pa

    buffer = pa.allocate_buffer(len(content))
    pa.FixedSizeBufferWriter(buffer).write(content)
    return pa.BufferReader(buffer)


class Origin:
    """A file's bytes if they are few or can be read only once, or else its size and time."""

    def __init__(self, path: str, keep: bool) -> None:
        self.name = "standard input" if path == "-" else path
        self.path = os.path.abspath(path)
        self._content: bytes | None = None
        self._unpack: Callable[[Any], IO[bytes]] | None = None
        self.suffix = os.path.splitext(path.lower().removesuffix(".gz"))[1]
        try:
            if path == "-":
                self._copy(sys.stdin.buffer if sys.stdin else io.BytesIO())
            elif not os.path.isfile(path) or (keep and os.path.getsize(path) <= EAGER_BYTES):
                with open(path, "rb") as stream:
                    self._copy(stream)
            self._stamp = self._stat()
        except OSError as error:
            raise BayeslinError(f"{self.name} cannot be read: {error.strerror}.") from None
        with self.reading():
            self._look_inside()
        self.size = self._stamp[0] * (8 if self._unpack else 1)  # a guess, if it is compressed
        self.is_small = self.size <= EAGER_BYTES

    def _copy(self, stream: IO[bytes]) -> None:
        if len(content := stream.read(EAGER_BYTES + 1)) <= EAGER_BYTES:
            self._content = content
            return
        handle, self.path = tempfile.mkstemp(prefix="bayeslin-")
        weakref.finalize(self, os.remove, self.path)
        with open(handle, "wb") as copy:
            copy.write(content)
            shutil.copyfileobj(stream, copy)

    def _look_inside(self) -> None:
        """A workbook is a zip too, and is left as it is."""
        start = self.start()
        self._unpack = next((f for mark, f in _UNPACKERS.items() if start.startswith(mark)), None)
        if start.startswith(b"PK\x03\x04"):
            with self.open() as stream, zipfile.ZipFile(stream) as archive:
                names = [n for n in archive.namelist() if not n.startswith(("__MACOSX", "."))]
            if {"[Content_Types].xml", "mimetype"} & set(names):
                return
            if len(names := [name for name in names if not name.endswith("/")]) != 1:
                raise BayeslinError(
                    f"{self.name} holds {listed(names) or 'no file'}. Unpack it, and name one file."
                )
            self._unpack = partial(_member, names[0])
            self.suffix = os.path.splitext(names[0].lower())[1]

    def open(self) -> IO[bytes]:
        source = self.path if self._content is None else io.BytesIO(self._content)
        if self._unpack:
            return self._unpack(source)
        return open(source, "rb") if isinstance(source, str) else source

    def start(self) -> bytes:
        with self.open() as stream:
            return stream.read(64)

    def open_for_arrow(self) -> Any:
        """Arrow's own kind of file, which its threads read without Python's lock."""
        import pyarrow as pa

        if self._content is None and not self._unpack:
            return pa.OSFile(self.path)
        with self.open() as stream:
            return arrow_reader(stream.read())

    def _stat(self) -> tuple[int, int]:
        if self._content is not None:
            return len(self._content), 0
        status = os.stat(self.path)
        return status.st_size, status.st_mtime_ns

    @property
    def identity(self) -> object:
        """It is equal for two openings of a file that has not changed between them."""
        return self.name, self.path, self._stamp, self._content

    def require_unchanged(self) -> None:
        if self._content is None and not (
            os.path.exists(self.path) and self._stat() == self._stamp
        ):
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
                f"UTF-8, or name its encoding with {option('encoding')}."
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

    @property
    def short_name(self) -> str:
        """Files are named in reports, which should not show the user's own folders."""
        *folders, name = self.name.replace(os.sep, "/").split("/")
        return "/".join([*(folder for folder in folders if "=" in folder), name])

    def place(self, unit: str, numbers: Sequence[int]) -> Locate:
        return partial(_place, unit, numbers, self.short_name)


def _member(name: str, source: Any) -> IO[bytes]:
    with zipfile.ZipFile(source) as archive:
        return archive.open(name)


def _place(unit: str, numbers: Sequence[int], name: str, row: int) -> str:
    return f"{unit} {numbers[row]} of {name}"


class FileReader(ABC):
    """One file, whose column names are known. `wanted` are some that the user expects."""

    names: Sequence[str] = ()
    is_small = True  # whether to read all its rows at once
    likely_decimal: str | None = POINT
    shown_decimal: str | None = None
    labels: Mapping[str, str] = {}  # the descriptions of its columns, if the format has any

    def __init__(self, origin: Origin, options: File, wanted: Collection[str]) -> None:
        self.origin, self.options = origin, options
        self.notes: dict[str, None] = {}  # in order, and once each, however many the passes

    @abstractmethod
    def loaders(self, positions: Mapping[str, int], uses: Uses, whole: bool) -> Iterator[Loader]:
        """The columns at `positions`, in batches, or in exactly one if `whole`."""

    def is_read_whole(self, positions: Collection[int]) -> bool:
        return self.is_small

    def schema(self, positions: Mapping[str, int], uses: Uses) -> Batch | None:
        """A batch of no rows, if the format states its types."""
        return None

    def advice(self) -> str:
        """Why a column may not have been found."""
        return ""
