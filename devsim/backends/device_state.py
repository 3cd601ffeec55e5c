"""What hooks keep for each device: how it is checked, and how it becomes arrays and back."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from devsim.core.arrays import Array, on_host

_PLAIN = (bool, int, float, str, type(None))


class CheckedState(dict[str, Any]):
    """Refuses a value as it is stored, so that the mistake is told with the user's line."""

    def __init__(self, weights: Tensor, items: Mapping[str, Any]) -> None:
        super().__init__(items)
        self._weights = weights.untyped_storage().data_ptr()

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, self._checked(value))

    def setdefault(self, name: str, default: Any = None) -> Any:
        if name not in self:
            self[name] = default
        return self[name]

    def update(self, *given: Any, **more: Any) -> None:
        for name, value in dict(*given, **more).items():
            self[name] = value

    def _checked(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            if self._weights and value.untyped_storage().data_ptr() == self._weights:
                raise TypeError("that is the model itself, which goes on changing. Keep a .clone()")
            return value.detach() if value.requires_grad else value
        if type(value).__module__.startswith("devsim.") and isinstance(value, dict):
            value = dict(value)  # As `me.named` returns.
        if type(value) in (list, tuple, dict):
            for item in value.values() if isinstance(value, dict) else value:
                self._checked(item)
        elif not isinstance(value, _PLAIN):
            return value.item() if isinstance(value, np.generic) else _refuse(value)
        return value


def _refuse(value: object) -> None:
    raise TypeError(
        f"me.state cannot save a {type(value).__name__}. Keep tensors, numbers and text, or lists "
        "and dicts of them"
    )


def reordered(value: Any, order: Array | None) -> Any:
    """Return nested values with `row[order]` for each tensor that is as long as a row."""
    done: dict[int, Tensor] = {}

    def of(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: of(inner) for key, inner in item.items()}
        if type(item) in (list, tuple):
            return type(item)(map(of, item))
        if not (
            isinstance(item, Tensor) and item.is_floating_point() and item.shape == columns.shape
        ):
            return item
        with torch.inference_mode(item.is_inference()):
            return done[id(item)] if id(item) in done else done.setdefault(id(item), item[columns])

    if order is None:
        return value
    columns = torch.as_tensor(order)
    return of(value)


def as_arrays(value: object) -> dict[str, Array]:
    """Return nested values as JSON, and their tensors' bytes. Views stay views of one another."""
    tensors: dict[int, tuple[int, Tensor]] = {}

    def outline(item: Any) -> Any:
        if isinstance(item, Tensor):
            return {"tensor": tensors.setdefault(id(item), (len(tensors), item))[0]}
        if isinstance(item, dict):
            return {"dict": [[outline(key), outline(inner)] for key, inner in item.items()]}
        if type(item) in (list, tuple):
            return {type(item).__name__: [outline(inner) for inner in item]}
        if isinstance(item, np.generic):
            return item.item()
        return item if isinstance(item, _PLAIN) else _refuse(item)

    whole = outline(value)
    found = [tensor for _, tensor in tensors.values()]
    storages = {id(storage): storage for storage in (t.untyped_storage() for t in found)}
    places = {key: place for place, key in enumerate(storages)}
    forms = [
        (
            places[id(t.untyped_storage())],
            str(t.dtype).removeprefix("torch."),
            t.shape,
            t.stride(),
            t.storage_offset(),
        )
        for t in found
    ]
    read_only = {places[id(t.untyped_storage())] for t in found if t.is_inference()}
    content = [
        on_host(torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage))
        for storage in storages.values()
    ]
    sizes = [(len(part), place in read_only) for place, part in enumerate(content)]
    return {
        "outline": np.frombuffer(json.dumps([whole, sizes, forms]).encode(), np.uint8),
        "tensors": np.concatenate([np.empty(0, np.uint8), *content]),
    }


def from_arrays(arrays: Mapping[str, Array], place: torch.device) -> Any:
    (whole, sizes, forms), start, storages = json.loads(arrays["outline"].tobytes()), 0, []
    for size, is_read_only in sizes:
        with torch.inference_mode(is_read_only):
            storages.append(torch.tensor(arrays["tensors"][start : start + size], device=place))
        start += size
    tensors = [
        storages[storage].view(getattr(torch, dtype)).as_strided(*form)
        if len(storages[storage])
        else storages[storage].new_empty(form[0], dtype=getattr(torch, dtype))
        for storage, dtype, *form in forms
    ]

    def value_of(item: Any) -> Any:
        if not isinstance(item, dict):
            return item
        ((kind, inner),) = item.items()
        if kind == "dict":
            return {value_of(key): value_of(value) for key, value in inner}
        return (
            tensors[inner]
            if kind == "tensor"
            else {"list": list, "tuple": tuple}[kind](map(value_of, inner))
        )

    return value_of(whole)
