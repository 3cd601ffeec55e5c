"""What a reader must know to take the numbers rightly, as the readings themselves show it."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from devsim.core.time import DAY, SECOND, Duration, readable
from devsim.results.criteria import finished, last_readings, window_of
from devsim.results.scores import closing_mean, each_run

if TYPE_CHECKING:
    from devsim.results.results import Results

FEW_EXCHANGES = 0.05
"""The share of exchanges, or of contacts, below which almost none came to a merge."""
FEW_READINGS = 4
MOST_NAMED = 6


def notes(results: "Results") -> list[str]:
    metrics = finished(results, results.metrics)
    found = list(_of_code(results))
    if len(metrics):
        found += _of_each(_problems(results, metrics))
    return found


def unfinished_exchanges(counts: Mapping[str, float]) -> str:
    """Say so if almost no contact of a run came to a merge, given its running counts."""
    started, refused = counts.get("exchanges_started", 0), counts.get("contacts_refused", 0)
    done = counts.get("exchanges_finished", 0)
    if done < FEW_EXCHANGES * started:
        return (
            f"only {done:,.0f} of {started:,.0f} exchanges finished, so devices learnt almost "
            "alone. Check links.contact_duration, the bandwidth, the latency and the loss."
        )
    if refused and not started:
        return f"all {refused:,.0f} contacts were refused. Check the energy budget and the churn."
    return ""


def _of_code(results: "Results") -> Iterator[str]:
    digests: dict[tuple[str, str], set[str]] = {}
    for run in results.manifest.with_readings() if results.manifest else ():
        code = run.outcome.code
        for name, digest in {
            "devsim": "",
            **code.parts,
            **code.outputs,
            **(code.sources or {}),
        }.items():
            # What a user's kind returns depends on its settings, so only a variant's must agree.
            scope = run.variant if name in code.outputs else ""
            digests.setdefault((name, scope), set()).add(digest)
    if mixed := sorted({name for (name, _), found in digests.items() if len(found) > 1}):
        yield f"These runs were computed by different code, which differs in: {', '.join(mixed)}."


def _problems(results: "Results", metrics: pd.DataFrame) -> Iterator[tuple[str, str, str]]:
    """Yield a topic, a variant, and what there is to say of it."""
    last = last_readings(metrics).groupby(["variant", "metric"], sort=False)["value"].mean()
    window = window_of(results)
    for variant, rows in metrics.groupby("variant", sort=False):
        counts = last[variant].to_dict()
        if problem := unfinished_exchanges(counts):
            yield "exchanges", variant, problem
        if counts.get("train_steps") == 0:
            yield "steps", variant, "no device ever trained. Check the clock, policy and energy."
        by_metric = dict(list(rows.groupby("metric")))
        if "accuracy" in by_metric:
            if problem := _offline(by_metric, window):
                yield "offline", variant, problem
            if problem := _readings(by_metric["accuracy"], window, _round(results, variant)):
                yield "readings", variant, problem


def _offline(by_metric: Mapping[str, pd.DataFrame], window: int) -> str:
    if "accuracy_online" not in by_metric:
        return ""
    everyone, online, count = (
        each_run(by_metric[name], lambda _, t, values: closing_mean(t, values, window / SECOND))
        for name in ("accuracy", "accuracy_online", "devices_online")
    )
    if np.isclose(everyone.mean(), online.mean()):
        return ""
    return (
        f"{count.mean():,.0f} devices were online over the last {readable(window)}, on average, "
        f"and had {online.mean():.1%} accuracy. The mean of {everyone.mean():.1%} counts the "
        "offline ones too."
    )


def _round(results: "Results", variant: str) -> int | None:
    settings = results.variants[variant].settings if variant in results.variants else {}
    protocol = settings.get("protocol", {})
    return Duration.parse(protocol["every"]) if protocol.get("kind") == "fedavg" else None


def _readings(accuracy: pd.DataFrame, window: int, round_interval: int | None) -> str:
    times = np.unique((accuracy["time"].to_numpy() * SECOND).round().astype(np.int64))
    inside = times[times >= times[-1] - window]
    remedy = "Leave out the probe's times to get readings that suit the window."
    if round_interval and len(inside) > 1 and not (inside[:-1] % round_interval).any():
        return f"accuracy was read only just after a server's round, which flatters it. {remedy}"
    if len(inside) < FEW_READINGS and len(times) > 1:
        readings = f"{len(inside)} reading{'s' * (len(inside) > 1)}"
        return f"the last {readable(window)} hold only {readings} of accuracy. {remedy}"
    if times[-1] > DAY and len(np.unique(inside % DAY)) <= 2:
        return f"accuracy was read at the same hours of every day, and may swing between. {remedy}"
    return ""


def _of_each(problems: Iterator[tuple[str, str, str]]) -> Iterator[str]:
    """Name together the variants of which the same is said, and only the first few of the rest."""
    topics: dict[str, dict[str, list[str]]] = {}
    for topic, variant, text in problems:
        topics.setdefault(topic, {}).setdefault(text, []).append(variant)
    for texts in topics.values():
        for text, (first, *others) in list(texts.items())[:MOST_NAMED]:
            more = f" and {len(others)} other variant{'s' * (len(others) > 1)}" * bool(others)
            yield f"In '{first}'{more}, {text}"
        if left := sum(map(len, list(texts.values())[MOST_NAMED:])):
            yield f"Much the same holds in {left} more."
