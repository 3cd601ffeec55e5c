import pytest

from devsim.results import report


@pytest.fixture(autouse=True)
def _no_figures(monkeypatch):
    monkeypatch.setattr(report, "drawings", lambda *_: ())
