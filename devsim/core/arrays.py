"""Array types, and the decorator for hot loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Times = NDArray[np.int64]
Indices = NDArray[np.int32]
Floats = NDArray[np.floating[Any]]

Function = TypeVar("Function", bound=Callable[..., Any])


def on_host(array: Any) -> Array:
    """Return a NumPy array as it is, or a tensor as one, which waits for the GPU that holds it."""
    return array if isinstance(array, np.ndarray) else cast(Array, array.cpu().numpy())


def kernel(function: Function) -> Function:
    """Compile with Numba, cached on disk and free of the GIL so that threads can share work."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def summing_kernel(function: Function) -> Function:
    """Like `kernel`, but sums may be reordered so that they vectorise. NaN still propagates."""
    compile_ = numba.njit(
        cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"}
    )
    return cast(Function, compile_(function))
