"""The web server behind the page."""

import asyncio
import socket
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from html import escape
from pathlib import Path
from typing import Any, Self

from devsim.core.errors import InputError
from devsim.explore.access import MOST_UPLOADED
from devsim.scenario.schema import Scenario
from devsim.scenario.variants import variants
from devsim.study.api import load

LOOPBACK = "127.0.0.1"

_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:"
"""The browser then refuses any request to another origin, whichever library makes it."""


def serve(
    scenario: Scenario | str | Path | Mapping[str, Any] = "quickstart",
    *,
    port: int = 0,
    host: str = LOOPBACK,
    origins: Sequence[str] = (),
) -> "Explorer":
    """Serve the page in the background, on a free port unless one is given.

    The result shows the page in a notebook. `origins` holds each further HOST:PORT under which
    browsers reach it.
    """
    try:
        import panel  # noqa: F401
    except ImportError:
        raise InputError(
            'The page needs Panel. In devsim\'s folder, run: pip install ".[explore]"'
        ) from None
    launched = scenario if isinstance(scenario, Scenario) else load(scenario)
    variants(launched)[0].scenario.inputs()  # Fetch what is missing now, since the page never does.
    return Explorer(launched, host, port, origins)


class Explorer:
    """A running server. Each tab that opens its `url` explores on its own."""

    def __init__(self, scenario: Scenario, host: str, port: int, origins: Sequence[str]) -> None:
        try:
            with socket.create_server((host, port)) as trial:  # The origins must name the port.
                self.host, self.port = trial.getsockname()
        except OSError as error:
            raise InputError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port."
            ) from None
        own = [LOOPBACK, "localhost"] if self.host in (LOOPBACK, "0.0.0.0") else [host]
        self.url = f"http://{own[0]}:{self.port}/"
        self._origins = [*(f"{name}:{self.port}" for name in own), *map(_bare, origins)]
        self._pages: set[Any] = set()
        self._started: Future[None] = Future()
        self._stopping: Future[None] = Future()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._serve(scenario)), name="devsim-server", daemon=True
        )
        self._thread.start()
        self._started.result()

    def __repr__(self) -> str:
        return f"<Explorer at {self.url}>"

    def _repr_html_(self) -> str:
        return (
            f'<iframe src="{escape(self.url)}" style="width:100%;height:760px;border:0"></iframe>'
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def wait(self) -> None:
        self._thread.join()

    def stop(self) -> None:
        """Stop serving, and with it the work of every tab."""
        if not self._stopping.done():
            self._stopping.set_result(None)
        self.wait()

    async def _serve(self, scenario: Scenario) -> None:
        try:
            from devsim.learning.isolation import single_threaded

            server = self._listen(scenario)
        except Exception as error:
            self._started.set_exception(error)
            return
        asyncio.get_running_loop().set_exception_handler(_unless_tab_closed)
        # BLAS has one setting for the process, which one tab's run would restore under another's.
        with single_threaded():
            self._started.set_result(None)
            await asyncio.wrap_future(self._stopping)
        for page in list(self._pages):
            page.close()
        server.stop()

    def _listen(self, scenario: Scenario) -> Any:
        from panel.io.server import get_server
        from tornado.web import OutputTransform

        from devsim.explore.views.page import Page

        class Confined(OutputTransform):
            def transform_first_chunk(
                self, status_code: int, headers: Any, chunk: bytes, finishing: bool
            ) -> Any:
                headers["Content-Security-Policy"] = _POLICY
                return status_code, headers, chunk

        server = get_server(
            {"/": lambda: Page(scenario, self._pages).view},
            self.port,
            self.host,
            self._origins,
            title="devsim",
            location=False,
            transforms=[Confined],
            websocket_max_message_size=MOST_UPLOADED * 3 // 2,  # Uploads come in Base64.
            check_unused_sessions_milliseconds=2000,
        )
        server.start()
        return server


def _unless_tab_closed(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Report an error, unless it is an update that was on its way to a tab as that closed."""
    from tornado.websocket import WebSocketClosedError

    if not isinstance(context.get("exception"), WebSocketClosedError):
        loop.default_exception_handler(context)


def _bare(origin: str) -> str:
    """Accept an origin as a browser shows it, too."""
    return origin.lower().rpartition("//")[2].rstrip("/")
