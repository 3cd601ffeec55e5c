"""Small scenarios for the page."""

import time

import devsim

MARKUP = "<img src=x onerror=alert(1)>$$x$$"


def small(changes=None):
    base = {
        "duration": "4h",
        "contacts": {
            "kind": "synthetic",
            "graph": {"kind": "stochastic_block", "sizes": [6, 6], "p_in": 0.8, "p_out": 0.2},
            "timing": {"kind": "poisson", "mean_interval": "1h"},
        },
        "learning": {"model": {"kind": "linear"}, "clock": {"mean_interval": "10min"}},
    }
    return devsim.load(base, changes)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
