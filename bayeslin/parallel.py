"""Map over chunks on all cores, and merge the results in a tree."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any

PROGRESS_DELAY = 2.0  # seconds


@cache
def cores() -> int:
    """How many cores this process may use, allowing for a container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


_limiting = threading.Lock()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS threads are process-wide, and threadpoolctl obeys only the thread that limited them.

    So the first caller sets the limit and lifts it, and any that overlap with it do neither.
    """
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _thread_pools().limit(limits=1, user_api="blas"):
            yield
    finally:
        _limiting.release()


def portions(count: int, step: int) -> list[slice]:
    """Consecutive runs of at most `step` that cover `count` items."""
    return [slice(start, start + step) for start in range(0, count, step)]


def ordered_map[T, R](work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` with one thread a core. Few items are in flight, so memory stays bounded."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2:
        yield from map(work, first)
        return
    pending: deque[Future[R]] = deque()
    with single_threaded_blas(), ThreadPoolExecutor(cores()) as pool:
        try:
            for item in chain(first, items):
                pending.append(pool.submit(work, item))
                if len(pending) > 2 * cores():
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def merge_in_tree[T](merge: Callable[[T, T], T], items: Iterable[T | None]) -> T | None:
    """Merge neighbours pairwise, in order, skipping None. Rounding grows as log n, not n."""
    stack: list[tuple[int, T]] = []
    for item in items:
        if item is None:
            continue
        height = 0
        while stack and stack[-1][0] == height:
            item = merge(stack.pop()[1], item)
            height += 1
        stack.append((height, item))
    total = stack.pop()[1] if stack else None
    while stack and total is not None:
        total = merge(stack.pop()[1], total)
    return total


def add_by_key[K](left: dict[K, Any], right: dict[K, Any]) -> dict[K, Any]:
    return left | right | {key: left[key] + right[key] for key in left.keys() & right.keys()}


class Progress:
    """A bar that appears on a terminal once a pass has lasted a while."""

    def __init__(self, total: int | None, unit: str = " rows") -> None:
        self._due = time.monotonic() + PROGRESS_DELAY
        self._style = {"total": total, "unit": unit, "unit_scale": True, "leave": False}
        self._bar: Any = None

    def show(self, done: int) -> None:
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif time.monotonic() >= self._due and sys.stderr and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(desc="Reading", initial=done, **self._style)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
