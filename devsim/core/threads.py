"""One run's share of the cores, for kernels that release the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import Empty, SimpleQueue
from typing import TypeVar

Item = TypeVar("Item")


class Threads:
    """A team of `count` threads, of which the caller's is one."""

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(max(count - 1, 1), thread_name_prefix="devsim")

    def run(self, work: Callable[[Item], object], tasks: Sequence[Item]) -> None:
        """Call `work` on every task, each thread taking the next as it comes free."""
        waiting: SimpleQueue[Item] = SimpleQueue()
        for task in tasks:
            waiting.put(task)

        def drain() -> None:
            while True:
                try:
                    task = waiting.get_nowait()
                except Empty:
                    return
                work(task)

        others = [self._pool.submit(drain) for _ in range(min(self.count, len(tasks)) - 1)]
        try:
            drain()
        finally:
            for other in others:
                if not other.cancel():
                    other.result()

    def shares(self, size: int, least: int = 1, each: int = 1) -> list[slice]:
        """Cut `range(size)` into up to `each` slices a thread, none shorter than `least`."""
        count = max(1, min(self.count * each if self.count > 1 else 1, size // least))
        return [slice(size * k // count, size * (k + 1) // count) for k in range(count)]
