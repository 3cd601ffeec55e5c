"""The state that a built-in protocol kept in arrays, handed over to its hooks part-way through."""

from collections.abc import Sequence

import torch

from devsim.backends.messages import memory_key
from devsim.backends.population import Population
from devsim.backends.view import View
from devsim.core.time import SECOND


def take_over(population: Population, views: Sequence[View]) -> None:
    protocol, arrays = population.protocol, population.state.inherited("protocol/")
    if not (arrays and protocol.is_built_in()):
        return
    for me in views:
        for name in arrays.keys() & me.state.keys():
            me.state[name] = arrays[name][me.index].item()
        if protocol.kind == "top_k" and "sent" in arrays:
            past = torch.tensor(arrays["sent"][me.index], device=me.row.device)
            me.own["channels"] = {memory_key(0, protocol.channels[0], "weights"): {"past": past}}
        # Checkpoints of format 1 hold the caches so.
        prefix = f"cache{getattr(protocol, 'capacity', '')}/"
        for origin, stamp, copy in arrays.get(f"{prefix}entries", {me.index: ()})[me.index]:
            if origin >= 0:
                weights = torch.tensor(arrays[f"{prefix}copies"][copy], device=me.row.device)
                entry = [int(stamp) / SECOND, int(origin), views[origin].sample_count, weights]
                me.state["cache"].append(entry)
