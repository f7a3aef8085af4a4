"""Work on several threads whose results are wanted in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor


def map_ahead[T, R](
    function: Callable[[T], R], items: Iterable[T], threads: int, on_end: Callable[[], None] = lambda: None
) -> Generator[R]:
    """Maps a function over items, in order. Unlike an executor's `map`, it runs only a few items ahead.

    However it ends, it calls `on_end` and then waits for the calls that are still running.
    """
    started: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads, "kflock-read")
    try:
        for item in items:
            started.append(pool.submit(function, item))
            if len(started) > threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        on_end()
        pool.shutdown(cancel_futures=True)
