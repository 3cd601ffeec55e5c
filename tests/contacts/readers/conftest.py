import pytest

from devsim.contacts.imports import imported
from devsim.contacts.recorded import Recorded


@pytest.fixture
def load(tmp_path):
    """Save text or bytes as a file, and import it."""

    def load(content, **keys):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}" / "trace.csv"
        path.parent.mkdir()
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return imported(Recorded(path=path, **keys))

    return load
