"""A thread that does slow work, so that the server's own thread is always free to answer."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import Any, TypeVar

Result = TypeVar("Result")
Job = Callable[[], object]


class Worker:
    """Runs jobs in order and, while there are none, whatever `chore` offers."""

    def __init__(self, chore: Callable[[], Job | None] = lambda: None) -> None:
        self._chore = chore
        self._jobs: deque[tuple[Job, Future[Any]]] = deque()
        self._changed = threading.Condition()
        self._is_held = self._is_closed = False
        threading.Thread(target=self._work, name="devsim-explore", daemon=True).start()

    def submit(self, job: Callable[[], Result]) -> "Future[Result]":
        future: Future[Result] = Future()
        with self._changed:
            if self._is_closed:
                future.cancel()
            self._jobs.append((job, future))
            self._changed.notify()
        return future

    def wake(self) -> None:
        """Say that there may be a new chore."""
        with self._changed:
            self._changed.notify()

    def hold(self, is_held: bool) -> None:
        """Stop at the next `heed`, or go on from there."""
        self._is_held = is_held
        self.wake()

    def close(self) -> None:
        """Drop what is waiting, and abandon what is under way at its next `heed`."""
        with self._changed:
            self._is_closed = True
            for _, future in self._jobs:
                future.cancel()
            self._changed.notify()

    def check_cancelled(self, _: float = 0.0) -> None:
        """Long jobs call this often, as their progress callback."""
        with self._changed:
            self._changed.wait_for(lambda: self._is_closed or not self._is_held)
        if self._is_closed:
            raise CancelledError

    def _work(self) -> None:
        while taken := self._next():
            job, future = taken
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)

    def _next(self) -> "tuple[Job, Future[Any]] | None":
        with self._changed:
            while not self._is_closed:
                if not self._is_held:
                    if self._jobs:
                        return self._jobs.popleft()
                    if chore := self._chore():
                        return chore, Future()
                self._changed.wait()
        return None
