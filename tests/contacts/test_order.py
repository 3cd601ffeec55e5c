import numpy as np
import pytest

from devsim.contacts import trace
from devsim.contacts.network import Block
from devsim.core.text import decoded


@pytest.mark.parametrize("cores", [1, 2, 5])
def test_contacts_sorted_in_threads_are_in_the_order_of_a_plain_sort(cores, monkeypatch):
    monkeypatch.setattr(trace, "BLOCK_SIZE", 10)
    monkeypatch.setattr(trace, "cpu_count", lambda: cores)
    time, first, second = np.random.default_rng(cores).integers(30, size=(3, 1000))
    rows = Block(7 + 20 * time, first.astype(np.int32), (first + second + 1).astype(np.int32))
    ordered = trace.in_order(rows)
    assert list(zip(ordered.time, ordered.first, ordered.second, strict=True)) == sorted(
        zip(rows.time, rows.first, rows.second, strict=True)
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Zoë", "José", "Müller", "Søren", "µ1"])
def test_accented_names_survive_the_usual_encodings(name, encoding):
    text = f"t;i;j\n0;{name};Åsa\n20;{name};Renée\n"
    assert str(decoded(text.encode(encoding))) == text
