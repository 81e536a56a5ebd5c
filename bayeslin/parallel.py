"""Map over chunks on all cores, and merge the results in a tree."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _SingleThreadedBlas:
    """BLAS threads are process-wide, so overlapping passes share a limit, which the last lifts."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit = _thread_pools().limit(limits=1, user_api="blas")
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.restore_original_limits()


single_threaded_blas = _SingleThreadedBlas()


def ordered_map[T, R](work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` with one thread a core. Few items are in flight, so memory stays bounded."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2:
        yield from map(work, first)
        return
    pending: deque[Future[R]] = deque()
    with single_threaded_blas(), ThreadPoolExecutor(CORES) as pool:
        try:
            for item in chain(first, items):
                pending.append(pool.submit(work, item))
                if len(pending) > 2 * CORES:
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
