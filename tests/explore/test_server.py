import asyncio
import signal
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from tornado.httpclient import HTTPClientError, HTTPRequest
from tornado.websocket import websocket_connect

import devsim
from devsim.explore import serve
from tests.explore.scenarios import small

fetch = build_opener(ProxyHandler({})).open


def test_the_command_listens_on_loopback_alone_and_stops_on_ctrl_c():
    command = [sys.executable, "-m", "devsim", "explore", "--port", "0", "--no-browser"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            url = process.stdout.readline().split()[2]
            sockets = psutil.Process(process.pid).net_connections()
            assert [s.laddr.ip for s in sockets if s.status == "LISTEN"] == ["127.0.0.1"]
            assert "default-src 'self'" in fetch(url).headers["Content-Security-Policy"]
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()


def test_only_its_own_origin_may_connect():
    async def status(port, origin):
        request = HTTPRequest(f"ws://127.0.0.1:{port}/ws", headers={"Origin": origin})
        try:
            (await websocket_connect(request)).close()
        except HTTPClientError as refusal:
            return refusal.code
        return 101

    with serve(small(), origins=["https://Lab.example:8443/"]) as explorer:
        port = explorer.port
        wanted = {
            f"http://127.0.0.1:{port}": 101,
            f"http://localhost:{port}": 101,
            "https://lab.example:8443": 101,
            f"http://127.0.0.1:{port + 1}": 403,
            f"http://other.example:{port}": 403,
            "null": 403,
        }
        assert {origin: asyncio.run(status(port, origin)) for origin in wanted} == wanted


def test_a_port_in_use_is_explained():
    with serve(small()) as explorer, pytest.raises(devsim.InputError, match="another --port"):
        serve(small(), port=explorer.port)
