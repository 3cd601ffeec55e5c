"""Which devices of a window take part in a run, and which of them can ever mix."""

import numpy as np

from devsim.contacts.statistics import component_sizes, core_devices
from devsim.contacts.trace import Trace
from devsim.core.arrays import Array, Indices, kernel
from devsim.core.errors import InputError
from devsim.core.time import readable


def participants(trace: Trace, core: bool, name: str) -> Trace:
    """Return the trace of the devices that have a contact in its window, or of their core."""
    active = _active(trace.size, trace.contacts.first, trace.contacts.second)
    if not active.any():
        raise InputError(
            f"{name} has no contact in the window of {readable(trace.end)}. "
            "Move `start`, or give a longer `duration`."
        )
    if not active.all():
        trace = trace.among(active).noting(
            f"{active.sum():,} of {trace.size:,} devices have a contact in the window of "
            f"{readable(trace.end)}, and take part."
        )
    return _core(trace, name) if core else trace


@kernel
def _active(size: int, first: Indices, second: Indices) -> Array:
    active, missing = np.zeros(size, np.bool_), size
    for k in range(len(first)):
        for device in (first[k], second[k]):
            missing -= not active[device]
            active[device] = True
        if not missing:
            break
    return active


def _core(trace: Trace, name: str) -> Trace:
    core = trace.among(core_devices(trace))
    if core.size < 2:
        raise InputError(
            f"{name} has no core: no contact falls in the first three quarters of the "
            "window. Turn `core` off, or move `start`."
        )
    return core.noting(
        f"The core keeps {core.size:,} of {trace.size:,} devices, and {len(core.contacts):,} of "
        f"{len(trace.contacts):,} contacts."
    )


def noting_components(trace: Trace, remedy: str) -> Trace:
    """Return the trace with a note if its devices fall into groups that never meet."""
    sizes = component_sizes(trace)
    return trace.noting(components_note("trace", sizes, remedy)) if len(sizes) > 1 else trace


def components_note(what: str, sizes: Array, remedy: str) -> str:
    return (
        f"The {what} has {len(sizes):,} components, and the largest holds {sizes.max():,} of "
        f"{sizes.sum():,} devices. Components never mix, so ipr_excess cannot fall below "
        f"{(len(sizes) - 1) / sizes.sum():.2g}. {remedy}"
    )
