"""What `devsim mixing` says, and the files that it leaves."""

import itertools
import json
import math
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from devsim.contacts.recorded import Recorded
from devsim.core.code import Code
from devsim.core.errors import InputError
from devsim.core.places import replacing
from devsim.core.time import SECOND, readable
from devsim.reports.credits import credits
from devsim.reports.html import Block, Part, Picture, Sentences, Verbatim, drafted, write_page
from devsim.reports.paper.null_models import BENCHMARK, ORIGINAL, null_model_figure
from devsim.reports.table import ReportTable
from devsim.results.earlier import PAGE
from devsim.results.statistics import curve
from devsim.scenario.report import Drawing
from devsim.study.null_models import Mixing, Question

RECORD = "mixing.json"
LAGGARDS_SHOWN = 5

RANDOMISED = {
    ORIGINAL: "only the order of ties",
    "topology": "which link has which timeline",
    "degree": "who is linked, keeping degrees",
    "link": "who is linked",
    "inter_event": "the order of each link's gaps",
    "interval": "that, and when each link starts",
    "activity": "times, within each link's span",
    "weight": "times, keeping each link's count",
    "timeline": "times and counts",
    BENCHMARK: "everything: the usual benchmark",
}


def summary(mixing: Mixing) -> str:
    """Return the findings as plain text."""
    texts = _opening, _lagging, _spreading
    opening, lagging, spreading = (textwrap.fill(text(mixing), 92) for text in texts)
    verdict = "\n".join(textwrap.fill(sentence, 92) for sentence in _verdict(mixing))
    parts = opening, _as_text(_models(mixing)), verdict, lagging, _as_text(_devices(mixing))
    return "\n\n".join([*parts, spreading, _as_text(_spreaders(mixing))]) + "\n"


def _opening(mixing: Mixing) -> str:
    trace, replicates = mixing.trace, mixing.metrics["replicate"].nunique()
    return (
        f"{trace.size:,} devices and {len(trace.contacts):,} contacts in {readable(trace.end)}. "
        f"A network has mixed when its IPR - 1/N, the mean of {replicates} realisations, falls "
        f"to {mixing.threshold:.3g}."
    )


def _lagging(mixing: Mixing) -> str:
    worst = mixing.devices.head(LAGGARDS_SHOWN)
    return (
        f"These {len(worst)} devices lag most. At {readable(mixing.devices_at)} they account for "
        f"{worst['share'].sum():.0%} of what is unmixed, while the median model blends "
        f"{mixing.devices['sources'].median():,.1f} of the {mixing.trace.size:,} initial ones."
    )


def _spreading(mixing: Mixing) -> str:
    count = mixing.spreading["together"].count()
    return (
        f"The influence of these {count} devices spreads furthest: each adds most to those above "
        "it. Influence is the share of the other models that their messages make up, on average "
        f"over the trace. Alone, the median device has {mixing.spreading['alone'].median():.1%}. "
        f"A scenario on the same window selects them with "
        f"`devices: {{widest_influence: {count}}}`."
    )


def _verdict(mixing: Mixing) -> Iterator[str]:
    models = mixing.models
    if math.isnan(models["seconds"][ORIGINAL]):
        yield (
            f"The trace does not reach the threshold: it ends at {models['final'][ORIGINAL]:.3g}. "
            "No factor can be given. Raise --threshold, or leave it out."
        )
        return
    factor = models["faster"][BENCHMARK]
    if math.isnan(factor):
        yield "The usual benchmark does not reach the threshold, so it is not optimistic here."
    elif factor >= 1.1:
        yield (
            f"The usual benchmark is {_number(factor)} times too optimistic for this trace"
            f"{_doubt(models, BENCHMARK)}."
        )
    else:
        yield (
            "The usual benchmark is not optimistic for this trace: it takes "
            f"{_number(1 / factor)} times as long."
        )
    for cause, model in ("Structure", "link"), ("Timing", "timeline"):
        if math.isnan(factor := models["faster"][model]):
            yield f"{cause} has no factor: `{model}` does not reach the threshold."
        else:
            yield (
                f"{cause} accounts for a factor of {_number(factor)}{_doubt(models, model)}: "
                f"the original over '{model}'."
            )
    yield "The factors for structure and timing overlap, and do not multiply."


def _doubt(models: pd.DataFrame, model: str) -> str:
    """Return the factors at the edges of a null model's band, if both reach the threshold."""
    low, high = models["seconds"][ORIGINAL] / models.loc[model, ["latest", "earliest"]]
    return "" if math.isnan(low + high) else f" ({_number(low)} to {_number(high)})"


def _models(mixing: Mixing) -> ReportTable:
    rows = [
        [
            row.Index,
            RANDOMISED[row.Index],
            _time(row.seconds, "not reached"),
            "" if math.isnan(row.faster) else _number(row.faster),
            _time(row.earliest, "")
            and f"{_time(row.earliest, '')} to {_time(row.latest, 'beyond')}",
        ]
        for row in mixing.models.itertuples()
    ]
    header = ["network", "what is randomised", "time to mix", "times faster", "95% band"]
    title = "The time to mix on the trace and on its null models"
    return ReportTable("null_models", title, header, rows, mixing.models.reset_index(), (2, 3, 4))


def _time(seconds: float, otherwise: str) -> str:
    return otherwise if math.isnan(seconds) else readable(round(seconds * SECOND))


def _devices(mixing: Mixing) -> ReportTable:
    worst = mixing.devices.head(LAGGARDS_SHOWN)
    rows = [
        [repr(device)[1:-1], f"{sources:,.1f}", f"{share:.1%}", f"{contacts:,}", f"{peers:,}"]
        for device, sources, share, contacts, peers in worst.itertuples()
    ]
    header, data = ["device", "models blended", "share", "contacts", "peers"], mixing.devices
    return ReportTable("lagging", "Devices that lag", header, rows, data.reset_index(), range(1, 5))


def _spreaders(mixing: Mixing) -> ReportTable:
    rows = [
        [repr(device)[1:-1], f"{alone:.1%}", f"{together:.1%}", f"{contacts:,}", f"{peers:,}"]
        for device, alone, together, contacts, peers in mixing.spreading.dropna().itertuples()
    ]
    header, data = (
        ["device", "influence alone", "together", "contacts", "peers"],
        mixing.spreading.reset_index(),
    )
    return ReportTable("spreading", "Devices that spread furthest", header, rows, data, range(1, 5))


def _as_text(table: ReportTable) -> str:
    lines = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    forms = [f"{{:{'>' if k in table.numeric else '<'}{width}}}" for k, width in enumerate(widths)]
    return "\n".join("   ".join(forms).format(*row).rstrip() for row in lines)


def _number(factor: float) -> str:
    return f"{factor:,.0f}" if factor >= 10 else f"{factor:.2g}"


def record_of(source: Recorded, question: Question) -> dict[str, Any]:
    """Return all that decides the findings, as JSON data."""
    contacts = source.model_dump(mode="json", exclude_defaults=True)
    code = Code.built_in(learns=False).parts
    return {"contacts": contacts, "checksums": source.inputs(), "code": code, **question._asdict()}


def claim(out: Path | None, name: str, question: Mapping[str, Any]) -> Path:
    """Return a folder that is new, empty, or holds the answer to this very question."""
    if out is None:
        names = (f"mixing-{name}" + f"-{n}" * (n > 1) for n in itertools.count(1))
        out = next(path for n in names if _is_free(path := Path("results", n), question))
    elif not _is_free(out, question):
        raise InputError(
            f"{out} holds other files, another analysis or one by other code, which devsim will "
            "not overwrite. Give --out a new or empty folder."
        )
    try:
        out.mkdir(parents=True, exist_ok=True)
        if not (out / RECORD).exists():  # Or else it holds an answer, which is kept until the next.
            with replacing(out / RECORD) as partial:
                partial.write_text(json.dumps({"question": question}, indent=1), encoding="utf-8")
    except OSError as error:
        raise InputError(
            f"{out} cannot be written: {error.strerror}. Give another --out."
        ) from None
    return out


def _is_free(folder: Path, question: Mapping[str, Any]) -> bool:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return True
    try:
        return bool(json.loads((folder / RECORD).read_bytes())["question"] == question)
    except (OSError, ValueError, KeyError, TypeError):
        return False


def write(mixing: Mixing, folder: Path, question: Mapping[str, Any]) -> Path:
    """Write the findings, and return the path of the page."""
    record = {
        "question": question,
        "threshold": mixing.threshold,
        "models": json.loads(mixing.models.to_json(orient="index", double_precision=15)),
    }
    for name, text in (RECORD, json.dumps(record, indent=1)), ("summary.txt", summary(mixing)):
        with replacing(folder / name) as partial:
            partial.write_text(text, encoding="utf-8")
    tables = {"lagging": mixing.devices.reset_index(), "spreading": mixing.spreading.reset_index()}
    for name, table in ({"metrics": mixing.metrics} | tables).items():
        with replacing(folder / f"{name}.parquet") as partial:
            table.to_parquet(partial)
    drafted(folder, lambda draft: _write_page(mixing, folder.resolve().name, question, draft))
    return folder / PAGE


def _write_page(mixing: Mixing, title: str, question: Mapping[str, Any], folder: Path) -> None:
    curves = {"": curve(mixing.metrics, "ipr_excess")}
    caption = (
        "Mixing on the trace and on null models that randomise its structure, its timing or both. "
        "Lines are means with 95% bands, and the level line is the threshold."
    )
    drawing = Drawing("null-models", caption, null_model_figure(curves, mixing.threshold))
    opening: list[Block] = [
        Sentences([_opening(mixing)], "quiet"),
        Sentences([" ".join(_verdict(mixing))], "verdict"),
        _models(mixing),
        Picture.saved(drawing, folder),
    ]
    provenance = Verbatim("The trace, options and code", json.dumps(question, indent=1))
    parts = [
        Part("Devices that lag", [Sentences([_lagging(mixing)]), _devices(mixing)]),
        Part("Devices that spread furthest", [Sentences([_spreading(mixing)]), _spreaders(mixing)]),
        Part("Credits", credits([question], set(question["checksums"].values()))),
        Part("How this was made", [Sentences(mixing.trace.notes), provenance]),
    ]
    write_page(folder, title, opening, parts)
