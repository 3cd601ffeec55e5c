"""What a reader must know to take the numbers rightly, as the readings themselves show it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from devsim.adversaries.data_poisoning import Backdoor
from devsim.core.time import DAY, SECOND, Duration, readable
from devsim.engine.probe import MISSING
from devsim.learning.metrics import Metric
from devsim.results.criteria import closing_means, finished, last_readings, window_of
from devsim.results.measures import Measure, main_measure
from devsim.results.readings import Readings
from devsim.results.searches import coarse_steps, edges, searches

FEW_EXCHANGES = 0.1
"""The share of exchanges below which almost none finished."""
LEAST_GAP = 0.01
"""In accuracy, between the online devices and all of them, that is worth a note."""
BACKDOOR_TAKES = 0.25
"""The success from which it is worth a note."""
FEW_READINGS = 4
MOST_NAMED = 6


def notes(results: Readings) -> list[str]:
    metrics = finished(results, results.metrics)
    found = [*_of_progress(results), *_of_code(results), *_of_groups(results)]
    found += [*_of_swept_rates(results), *_of_each(_of_tuning(results))]
    if len(metrics):
        found += [*_of_judging(results, metrics), *_of_each(_problems(results, metrics))]
    return found


def unfinished_exchanges(counts: Mapping[str, float]) -> str:
    """Say so if almost no contact of a run came to a merge, given its running counts."""
    started, refused = counts.get("exchanges_started", 0), counts.get("contacts_refused", 0)
    done = counts.get("exchanges_finished", 0)
    if done < FEW_EXCHANGES * started:
        return (
            f"{done:,.0f} of {started:,.0f} exchanges finished, so devices were mostly alone. "
            "Check links.contact_duration, the bandwidth, the latency and the loss."
        )
    if refused and not started:
        return f"all {refused:,.0f} contacts were refused. Check the energy budget and the churn."
    return ""


def _of_progress(results: Readings) -> Iterator[str]:
    statuses = results.runs["status"]
    if pending := (statuses == "pending").sum():
        yield f"{pending:,} of {len(statuses):,} runs are still to do, so the verdict may change."


def _of_groups(results: Readings) -> Iterator[str]:
    """Say where variants that are ranked together differ in more than they seem to."""
    devices = results.device_readings(time=0.0).groupby("variant")["device"].nunique()
    found = {}
    for members in results.layout.groups.values():
        sizes = devices.reindex(list(members.values())).dropna().astype(int)
        if sizes.nunique() > 1:
            found["sizes"] = (
                f"'{sizes.idxmin()}' has {sizes.min():,} devices and '{sizes.idxmax()}' has "
                f"{sizes.max():,}, so they also differ in who takes part and in their data."
            )
        learning = [_settings(results, name).get("learning") for name in members.values()]
        optimizers = [one["optimizer"] for one in learning if one]
        kinds, rates = ({one[key] for one in optimizers} for key in ("kind", "lr"))
        if len(kinds) > 1 and len(rates) == 1 and not searches(results):
            found["rate"] = (
                f"{' and '.join(sorted(kinds))} all use the scenario's lr of {rates.pop():g}, "
                "which may suit only one. Give each its own."
            )
    yield from found.values()


def _of_swept_rates(results: Readings) -> Iterator[str]:
    """Say so if variants differ in their rate alone, and are judged on the test samples."""
    rates: dict[str, set[float]] = {}
    for variant in results.variants.values():
        if (learning := variant.settings.get("learning")) and not variant.search:
            optimizer = dict(learning["optimizer"])
            rate = optimizer.pop("lr")
            rest = {**variant.settings, "learning": {**learning, "optimizer": optimizer}}
            rates.setdefault(repr(rest), set()).add(rate)
    if any(len(own) > 1 for own in rates.values()):
        main = main_measure(results)
        if main and main.kind in Metric.kinds and not main.split.endswith("validation"):
            yield (
                "Learning rates are compared on the test samples. To take the best of them is to "
                "tune on test data, which flatters it. List them under `tune` instead."
            )


def _of_tuning(results: Readings) -> Iterator[tuple[str, str, str]]:
    for name, search in searches(results).items():
        if all(scores[-1] is None for scores in search.scores):
            yield "diverged", name, "every candidate diverged in tuning. Try lower rates."
            continue
        for key, edge in edges(search).items():
            problem = f"the tuned {key}, {search.chosen[key]}, is the {edge} that was tried."
            yield "edge", name, f"{problem} A better one may lie beyond it."
        for key, factor in coarse_steps(search).items():
            problem = f"the nearest other {key} that was tried is a factor of {factor:.3g} away."
            yield "coarse", name, f"{problem} Give it more values, or raise tuning.candidates."


def _of_judging(results: Readings, metrics: pd.DataFrame) -> Iterator[str]:
    if not (main := main_measure(results)):
        return
    for search in list(searches(results).values())[:1]:
        tuned = Measure.of(search.metric, results.device_groups)
        if (tuned.kind, tuned.group) != (main.kind, main.group):
            yield f"Variants are ranked by {main.words}, but were tuned for {tuned.words}."
    if (window := results.report.window) and window > (
        end := round(metrics["time"].max() * SECOND)
    ):
        yield f"report.window is cut to the {readable(end)} that are judged."


def _settings(results: Readings, variant: str) -> Mapping[str, Any]:
    if variant in results.variants:
        return results.variants[variant].settings
    return next(iter(results.settings_of_variants), {})


def _of_code(results: Readings) -> Iterator[str]:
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


def _problems(results: Readings, metrics: pd.DataFrame) -> Iterator[tuple[str, str, str]]:
    """Yield a topic, a variant, and what there is to say of it."""
    last = last_readings(metrics).groupby(["variant", "metric"], sort=False)["value"].mean()
    main = main_measure(results)
    for variant, rows in metrics.groupby("variant", sort=False):
        counts = last[variant].to_dict()
        if problem := unfinished_exchanges(counts):
            yield "exchanges", variant, problem
        window, settings = (
            window_of(results, end := rows["time"].max()),
            _settings(results, variant),
        )
        model = (settings.get("learning") or {}).get("model", {})
        if counts.get("train_steps") == 0 and model.get("kind") != "last_value":
            yield "steps", variant, "no device ever trained. Check the clock, policy and energy."
        by_metric = dict(list(rows.groupby("metric")))
        protocol, links = settings.get("protocol", {}), settings.get("links", {})
        rounds = Duration.parse(protocol["every"]) if protocol.get("kind") == "fedavg" else None
        if rounds and rounds > end * SECOND:
            yield "rounds", variant, "the server holds no round before the end."
        if rounds and (links["loss"] or _takes_time(links)):
            yield "server", variant, "the server's link is ideal, and `links` does not slow it."
        refused, is_slow = counts.get("contacts_refused", 0), _takes_time(links)
        if is_slow and not links.get("wait") and refused > counts.get("exchanges_started", 0) > 0:
            problem = f"{refused / counts['contacts']:.0%} of contacts were refused."
            yield (
                "refused",
                variant,
                f"{problem} With links.wait, they would wait for a busy radio.",
            )
        if broken := counts.get("devices_not_finite"):
            problem = (
                f"the models of {broken:,.3g} honest devices ended with weights or outputs that"
            )
            yield "broken", variant, f"{problem} overflow, and count as if they knew nothing."
        attacks = (group.get("attack") or {} for group in settings.get("groups", {}).values())
        is_planted = any(attack.keys() >= Backdoor.model_fields.keys() for attack in attacks)
        is_overlooked = is_planted and main and main.kind != "backdoor_success"
        if (success := counts.get("backdoor_success", 0)) > BACKDOOR_TAKES and is_overlooked:
            problem = f"the backdoor ends with {success:.0%} success, which the ranking ignores."
            yield "backdoor", variant, f"{problem} See report.metric=backdoor_success."
        if problem := _offline(results, by_metric):
            yield "offline", variant, problem
        read = by_metric.get(main.name) if main else None
        if main and read is not None and (problem := _readings(main.words, read, window, rounds)):
            yield "readings", variant, problem
        missing = [name for name in counts if name.endswith(MISSING)]
        for name in [n for n in missing if main and n == main.name + MISSING] or missing[:1]:
            problem = (
                f"{name.removesuffix(MISSING)} has no value on {counts[name]:,.0f} of the devices"
            )
            yield "missing", variant, f"{problem}, which are left out of its mean."


def _takes_time(links: Mapping[str, Any]) -> bool:
    is_limited = links.get("bandwidth") or links.get("bandwidth_from")
    return bool(is_limited or Duration.parse(links.get("latency", 0)))


def _offline(results: Readings, by_metric: Mapping[str, pd.DataFrame]) -> str:
    if "accuracy_online" not in by_metric:
        return ""
    everyone, online, count = (
        closing_means(results, by_metric[name]).mean()
        for name in ("accuracy", "accuracy_online", "devices_online")
    )
    if abs(everyone - online) < LEAST_GAP:
        return ""
    return (
        f"{count:,.0f} devices were online in the closing window, on average, and had "
        f"{online:.1%} accuracy. The mean of {everyone:.1%} counts the offline ones too."
    )


def _readings(name: str, rows: pd.DataFrame, window: int, round_interval: int | None) -> str:
    times = np.unique((rows["time"].to_numpy() * SECOND).round().astype(np.int64))
    inside = times[times >= times[-1] - window]
    remedy = "Leave out the probe's times to get readings that suit the window."
    if round_interval and len(inside) > 1 and not (inside[:-1] % round_interval).any():
        return f"{name} was read only just after a server's round, which flatters it. {remedy}"
    if len(inside) < FEW_READINGS and len(times) > 1:
        readings = f"{len(inside)} reading{'s' * (len(inside) > 1)}"
        return f"the last {readable(window)} hold only {readings} of {name}. {remedy}"
    if times[-1] > DAY and len(np.unique(inside % DAY)) <= 2:
        return f"{name} was read at the same hours of every day, and may swing between. {remedy}"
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
