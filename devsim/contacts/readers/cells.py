"""Cells as ids and as numbers."""

import re
import unicodedata
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from devsim.contacts.readers.delimited import Column, matches
from devsim.contacts.readers.layout import SPREADSHEET_ERROR
from devsim.contacts.readers.report import ImportReport
from devsim.contacts.readers.table import Cells
from devsim.contacts.trace import id_order
from devsim.core.arrays import Array, kernel
from devsim.core.errors import InputError

NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"

_NOT_A_NAME = re.compile(rf"|{SPREADSHEET_ERROR}|.*[\r\n].*", re.S)
_ROUNDED = re.compile(r"\d[.,]\d{1,5}E\+(1[1-9]|[2-9]\d)")
_WHOLE = re.compile(r"-?\d+(\.0+)?|-?\d(\.\d+)?[eE]\+\d\d")
GROUPED = re.compile(r"[1-9]\d{0,2}([,.'\s])\d{3}(\1\d{3})*")
_GUARDED = re.compile(r"^'(?=[-=+@])")
_MARKS = {"point": ".", "comma": ","}


def read_names(cells: Cells) -> tuple[list[str], list[Array]]:
    """Return the distinct names in sorted order and, for each column, every row's index in them."""
    columns = [cells.table.columns[k] for k in cells.columns]
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        encoded = list(pool.map(distinct_and_codes, columns))
    spelt = [_clean(value) for values, _ in encoded for value in values]

    def by_row(of_spelling: Array) -> list[Array]:
        parts = np.split(of_spelling, np.cumsum([len(values) for values, _ in encoded]))
        return [_looked_up(part, codes) for part, (_, codes) in zip(parts, encoded, strict=False)]

    for pattern, cause in (
        (_NOT_A_NAME, "is not a name"),
        (_ROUNDED, "is a long id that a spreadsheet has rounded, so export ids as text"),
    ):
        wrong = np.array([pattern.fullmatch(name) is not None for name in spelt])
        if wrong.any():
            cells.refuse(np.concatenate(by_row(wrong)), cause)
            spelt = ["" if bad else name for name, bad in zip(spelt, wrong, strict=True)]
    spelt = _as_integers(spelt)
    distinct = list(set(spelt) - {""})
    names = [distinct[k] for k in id_order(distinct)]
    index = {name: k for k, name in enumerate(names)}
    return names, by_row(np.array([index.get(name, 0) for name in spelt], np.int32))


def distinct_and_codes(column: Column) -> tuple[list[Any], Array]:
    """Return the distinct values of a column, and which of them each cell holds."""
    if column.type == pa.int64() and not column.null_count:
        low, high = (bound.as_py() for bound in pc.min_max(column).values())
        if high - low < len(column):  # Small numbers index a table, which is quicker than hashing.
            code_of, codes = np.full(high - low + 1, -1, np.int32), np.empty(len(column), np.int32)
            done = count = 0
            for chunk in column.chunks:
                count = _encode(np.asarray(chunk), low, code_of, count, codes[done:])
                done += len(chunk)
            return (np.argsort(code_of)[-count:] + low).tolist(), codes
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    codes = np.concatenate([np.asarray(chunk.indices) for chunk in encoded.chunks])
    return encoded.chunks[-1].dictionary.to_pylist(), codes


@kernel
def _encode(numbers: Array, low: int, code_of: Array, count: int, codes: Array) -> int:
    for k in range(len(numbers)):
        place = np.uint64(numbers[k] - low)
        if code_of[place] < 0:
            code_of[place], count = count, count + 1
        codes[k] = code_of[place]
    return count


@kernel
def _looked_up(values: Array, codes: Array) -> Array:
    return values[codes]  # NumPy would first widen the codes.


def _clean(value: object) -> str:
    if value is None or value != value:
        return ""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text = text.strip("\0").strip()
    return _GUARDED.sub("", unicodedata.normalize("NFKC" if text.isdecimal() else "NFC", text))


def _as_integers(names: list[str]) -> list[str]:
    """Undo number formats, as in `12.0` and `1,200`, if all the names are whole numbers."""
    is_grouped = all(GROUPED.fullmatch(name) or re.fullmatch(r"\d{0,3}", name) for name in names)
    if is_grouped and not all(name.endswith(".000") for name in names):
        return [re.sub(r"\D", "", name) for name in names]
    if not all(_WHOLE.fullmatch(name) for name in names if name):
        return names
    numbers = {name: Decimal(name) for name in names if "." in name or "+" in name}
    if any(number != int(number) for number in numbers.values()):
        return names
    return [str(int(numbers[name])) if name in numbers else name for name in names]


def remark_on_ids(ids: Sequence[str], report: ImportReport) -> None:
    """Point out ids that may not be the separate devices that they are taken for."""
    seen: dict[str, str] = {}
    for name in ids:
        if (other := seen.setdefault(name.casefold().lstrip("0"), name)) != name:
            report.note(f"Ids are text, so '{other}' and '{name}' are two devices.")
            break
    odd = [name for name in ids if not name.isdecimal()]
    if 0 < len(odd) <= min(3, len(ids) // 3):
        report.note(
            f"Taken for devices, though other ids are numbers from 0: {', '.join(odd)}. "
            "If one means no device, leave it out with `without`."
        )


def read_numbers(cells: Cells, decimal: str | None, *, small: bool = False) -> Array:
    """Return int64 if all are whole, or else float64. `small` ones never reach a thousand."""
    numbers = _plain_numbers(cells, decimal, small)
    if numbers is None:
        text = _respelt(cells, decimal, small)
        text = pc.if_else(matches(text, NUMBER), text, "nan")
        numbers = _cast(text)
    values = np.asarray(numbers)
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        cells.refuse(~finite, "is not a number")
        values = np.where(
            finite, values, np.nan_to_num(values[finite.argmax()], posinf=0, neginf=0)
        )
    return values


def _plain_numbers(cells: Cells, decimal: str | None, small: bool) -> Column | None:
    """Return the numbers if they are spelt as programs spell them."""
    try:
        numbers = _cast(cells.values)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    doubtful = decimal == "comma" or (_has_semicolons(cells) and not small)
    is_text = pa.types.is_string(cells.values.type)
    return None if doubtful and is_text and numbers.type == pa.float64() else numbers


def _cast(values: Column) -> Column:
    try:
        values[:100].cast(pa.int64())  # A cast that fails is slow, so try a few first.
        return values.cast(pa.int64())
    except pa.ArrowInvalid:
        return values.cast(pa.float64())


def _has_semicolons(cells: Cells) -> bool:
    return cells.table.layout is not None and cells.table.layout.separator == ";"


def _respelt(cells: Cells, decimal: str | None, small: bool) -> Column:
    """Return the text with a decimal point, a plain minus and nothing between thousands."""
    text = pc.replace_substring(pc.utf8_normalize(cells.text(), "NFKC"), "\N{MINUS SIGN}", "-")
    mark = _MARKS[decimal] if decimal else _decimal_mark(cells, text, small)
    between = f"[ '{',' if mark == '.' else '.'}]"
    grouped = matches(text, rf"[-+]?[1-9]\d{{0,2}}({between}\d{{3}})+([{mark}]\d*)?")
    if grouped.any():
        text = pc.if_else(grouped, pc.replace_substring_regex(text, between, ""), text)
    if mark == ".":
        return text
    return pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")


def _decimal_mark(cells: Cells, text: Column, small: bool) -> str:
    """Return the mark that the numbers prove to be decimal, or ask if it matters and none does."""
    open_ = np.zeros(len(text), bool) if small else matches(text, r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
    proofs = {
        mark: matches(text, rf"[^{mark}]*[{mark}]\d+([eE].*)?|[^{mark}]*([{other}]\d{{3}}){{2}}")
        & ~open_
        for mark, other in (".,", ",.")
    }
    if any(proof.any() for proof in proofs.values()):
        return max(proofs, key=lambda mark: int(proofs[mark].sum()))
    if not _has_semicolons(cells):
        open_ = open_ & matches(text, ".*,.*")
    if open_.any():
        raise InputError(
            f"{cells.describe(int(open_.argmax()))} could hold decimals or thousands. "
            "Set `decimal` to point or comma."
        )
    return "."
