"""Runs that go side by side, so that their narrow levels add up to wide ones."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

Order = TypeVar("Order")
Result = TypeVar("Result")

Service = Callable[[Sequence[Order]], Sequence[Result]]
"""Carries out several orders at once, and returns a result for each."""


class Dismissed(BaseException):
    """Ends a member whose work is no longer wanted."""


class RunBatcher:
    """Threads of which one runs at a time, until it has an order to place.

    The last to place one serves them all. Since nothing else runs meanwhile, members may use
    torch's global settings and capture CUDA graphs as if each were alone.
    """

    def __init__(self) -> None:
        self.turn = threading.Condition()
        """Held by whichever thread is using the GPU, member or not."""
        self._members = 0
        self._dismissed: list[threading.Thread] = []
        self._waiting: list[tuple[Service[Any, Any], Any, Future[Any]]] = []

    @contextmanager
    def members(self, work: Callable[[], object], count: int) -> Iterator[None]:
        """Have `count` threads each call `work`. After the block, they end at their next order."""

        def take_part() -> None:
            with self.turn, suppress(Dismissed):
                try:
                    work()
                finally:
                    self._members -= 1
                    self._serve_if_all_wait()

        with self.turn:
            self._members += count
        threads = [threading.Thread(target=take_part, daemon=True) for _ in range(count)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._dismissed = threads
            for thread in threads:
                thread.join()

    def order(self, service: Service[Order, Result], order: Order) -> Result:
        """Return the result once every member has ordered, or at once if there are no members."""
        if threading.current_thread() in self._dismissed:
            raise Dismissed
        result: Future[Result] = Future()
        with self.turn:
            self._waiting.append((service, order, result))
            self._serve_if_all_wait()
            self.turn.wait_for(result.done)
        return result.result()

    def _serve_if_all_wait(self) -> None:
        if len(self._waiting) < self._members:
            return
        queues = defaultdict(list)
        for service, order, result in self._waiting:
            queues[service].append((order, result))
        self._waiting = []
        for service, queue in queues.items():
            orders, results = zip(*queue, strict=True)
            try:
                for result, value in zip(results, service(orders), strict=True):
                    result.set_result(value)
            except Exception as error:
                for result in results:
                    result.set_exception(error)
        self.turn.notify_all()
