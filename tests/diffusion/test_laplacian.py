import networkx as nx
import numpy as np
import pytest
from scipy.linalg import expm

from devsim.core.time import SECOND
from devsim.diffusion import Diffusion, laplacian
from tests.diffusion.networks import random_contacts, trace


@pytest.mark.parametrize("dense_up_to", [100, 0], ids=["dense", "sparse"])
def test_the_kernel_is_the_matrix_exponential(dense_up_to, monkeypatch):
    monkeypatch.setattr(laplacian, "DENSE_UP_TO", dense_up_to)
    contacts = random_contacts(8, 50, seed=3)
    graph = nx.MultiGraph(contacts[:, 1:].tolist())
    rates = nx.laplacian_matrix(graph, range(8)).toarray() / 50
    kernel = laplacian.Kernel(trace(8, contacts), weight=0.3)
    rows = np.random.default_rng(0).normal(size=(8, 3))

    np.testing.assert_allclose(kernel.relax(rows, 7 * SECOND), expm(-2.1 * rates) @ rows)
    np.testing.assert_allclose(
        kernel.responses(np.array([5, 2]), np.array([7 * SECOND, 0])),
        np.column_stack([expm(-2.1 * rates)[:, 5], np.eye(8)[2]]),
        atol=1e-12,
    )


@pytest.mark.parametrize("weight", [0.5, 0.2])
def test_the_ensemble_mean_is_equation_14(weight):
    contacts = {
        "kind": "synthetic",
        "graph": {"kind": "erdos_renyi", "nodes": 12, "p": 0.4, "seed": 1},
        "timing": "poisson",
    }
    times = [0.5, 1, 3]
    runs = [Diffusion(contacts, duration=3, seed=k, weight=weight) for k in range(400)]
    spreads = np.array([run.spread(0, times) for run in runs])
    error = spreads.std(axis=0) / len(runs) ** 0.5
    miss = abs(spreads.mean(axis=0) - runs[0].expected_spread(0, times).to_numpy())
    assert (miss < 4.5 * error + 1e-3).all()
    assert error.max() < 0.02
