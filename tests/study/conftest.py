import pytest

from devsim.study import api, task


@pytest.fixture(autouse=True)
def _no_drawing(monkeypatch):
    """Figures take longer than these runs, and have their own tests."""
    monkeypatch.setattr(api, "write_report", lambda *_: None)


@pytest.fixture
def started(monkeypatch):
    """The tasks that are computed in this process."""
    tasks, original = [], task._started
    monkeypatch.setattr(task, "_started", lambda t, n: tasks.append(t) or original(t, n))
    return tasks
