"""Arrays and facts as one safetensors file with a checksum: checkpoints, and caches."""

import json
import logging
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from devsim.core.arrays import Array
from devsim.core.errors import InputError
from devsim.core.locks import locked
from devsim.core.places import replacing

FORMAT = 4


def write(path: Path, facts: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    packed = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    text = json.dumps(facts)
    metadata = {"devsim": str(FORMAT), "facts": text, "crc32": _crc(text, packed)}
    with replacing(path) as partial:
        try:
            save_file(packed, partial, metadata)
        except SafetensorError as error:
            raise OSError(f"{path} could not be written: {error}") from None


def read(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the facts, with the file's `format` among them, and the arrays."""
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            version, text = int(metadata["devsim"]), metadata["facts"]
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except (SafetensorError, KeyError, ValueError, TypeError, OSError):
        raise InputError(f"{path} is damaged, or is not a saved simulation.") from None
    if version > FORMAT:
        raise InputError(
            f"{path} has checkpoint format {version}, and this devsim reads up to {FORMAT}. "
            "Upgrade devsim."
        )
    if metadata.get("crc32") != _crc(text, arrays):
        raise InputError(f"{path} is damaged: its checksum does not match. Run it again.")
    return json.loads(text) | {"format": version}, arrays


def keep(path: Path, facts: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    """Write to a cache. A full disk then costs time, and not the work."""
    try:
        write(path, facts, arrays)
    except OSError as error:
        logging.getLogger(__name__).warning("Going on without the cache: %s", error)


def remembered(path: Path, make: Callable[[], dict[str, Array]]) -> dict[str, Array]:
    """Return cached arrays, or make them if they are absent or damaged. Other workers wait."""
    with locked(path.with_suffix(".lock")):
        with suppress(InputError):
            return read(path)[1]
        keep(path, {}, arrays := make())
        return arrays


def _crc(text: str, arrays: Mapping[str, Array]) -> str:
    """safetensors would not notice a flipped bit."""
    crc = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        crc = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), crc)
        crc = zlib.crc32(array.reshape(-1).view(np.uint8).data, crc)
    return str(crc)
