import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from devsim.contacts.catalogue import entries, entry
from devsim.contacts.recorded import Recorded
from devsim.core.errors import InputError
from devsim.core.places import checksum

CONTENT = b"1\t2\t0\t45\n"
DIGEST = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serve the trace `local` from this machine, and list it in a catalogue of the user's."""
    state = SimpleNamespace(content=CONTENT, status=200, requests=0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests += 1
            self.send_response(state.status)
            self.end_headers()
            self.wfile.write(state.content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        (tmp_path / "own.toml").write_text(
            f'[local]\ntitle = "Local"\nfile = "local.dat"\nlicence = "CC0"\ncitation = "None."\n'
            f'url = "http://127.0.0.1:{http.server_port}/local.dat"\nsha256 = "{DIGEST}"\n'
            'options = { format = "haggle" }\n'
        )
        monkeypatch.setenv("DEVSIM_CATALOGUE", str(tmp_path / "own.toml"))
        monkeypatch.setenv("DEVSIM_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield state
        http.shutdown()


def test_a_name_is_fetched_once_and_read_with_its_options(server):
    source = Recorded(name="local")
    assert server.requests == 0
    with ThreadPoolExecutor(4) as workers:
        assert list(workers.map(Recorded.inputs, [source] * 4)) == [{"local": DIGEST}] * 4
    assert len(source.read().contacts) == 3
    assert server.requests == 1


def test_a_damaged_copy_is_fetched_again(server):
    entry("local").fetch().write_bytes(b"1\t2")
    assert entry("local").fetch().read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("change", "message"), [({"content": b"Sign in"}, "checksum"), ({"status": 404}, "by hand")]
)
def test_a_failed_download_leaves_nothing(server, change, message):
    vars(server).update(change)
    with pytest.raises(InputError, match=message):
        entry("local").fetch()
    assert not entry("local").path.exists()


def test_a_set_behind_a_login_says_how_to_get_it():
    with pytest.raises(InputError, match=r"IEEE DataPort.*`format: kth`"):
        entry("kth").fetch()


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(InputError, match="'highschool_2012'"):
        entry("highschool2012")


def test_checksums_are_those_of_the_publishers_files(real_data):
    public = [item for item in entries().values() if item.url]
    found = [checksum(real_data / "sociopatterns" / item.file) for item in public]
    assert len(public) == 6
    assert found == [item.sha256 for item in public]
