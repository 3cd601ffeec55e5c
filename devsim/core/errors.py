"""The errors that users see. Each holds one message, because SimPy rebuilds them from `args`."""

from collections.abc import Iterable
from difflib import get_close_matches


class DevsimError(Exception):
    """A failure whose message says all that the user needs, with no traceback."""


class InputError(DevsimError, ValueError):
    """A user's mistake. The message gives the file and line if known, the cause and a remedy."""


class DivergedError(DevsimError):
    """A model's weights stopped being finite. The message names the device and the time."""


def suggest(given: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the choice nearest to `given`, or else all of them."""
    names = sorted(choices)
    nearest = get_close_matches(given.lower(), names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."
