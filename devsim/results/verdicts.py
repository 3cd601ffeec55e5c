"""What a ranking comes to, in sentences."""

from collections.abc import Iterable, Iterator

import pandas as pd

from devsim.results.ranking import BETTER, IDENTICAL, UNTESTED, Ranking

MOST_SENTENCES = 12


def verdicts(ranking: Ranking) -> list[str]:
    """Return who leads in each group, and whether the order differs from group to group."""
    groups = list(ranking.table.groupby("group", sort=False))
    if len(groups[0][1]) < 2:
        return []
    sentences = []
    for group, rows in groups[:MOST_SENTENCES]:
        pairs = ranking.pairs[ranking.pairs["group"] == group]
        sentences.append(f"[{group}] " * bool(group) + " ".join(_of_group(rows, pairs)))
    return sentences + (list(_across_groups(ranking)) if len(groups) > 1 else [])


def _of_group(rows: pd.DataFrame, pairs: pd.DataFrame) -> Iterator[str]:
    placed, unplaced = rows[rows["mean"].notna()], rows[rows["mean"].isna()]
    if len(placed):
        leader = placed["label"].iloc[0]
        yield _of_leader(leader, pairs[pairs["first"] == leader].set_index("second")["verdict"])
    for shortfall, labels in unplaced.groupby("verdict", sort=False)["label"]:
        yield f"{_listed(labels)}: {shortfall}."


def _of_leader(leader: str, against: pd.Series) -> str:
    if against.empty:
        return f"{leader} leads."
    if (against == BETTER).all():
        return f"{leader} leads, beyond noise."
    if (against == UNTESTED).any():
        return f"{leader} leads, but one replicate cannot tell that from noise."
    same = against.index[against == IDENTICAL]
    close = against.index[~against.isin([BETTER, IDENTICAL])]
    lead = f"{_listed([leader, *same])} are identical, and lead" if len(same) else f"{leader} leads"
    if len(same) == len(against):
        return lead.removesuffix(", and lead") + "."
    return f"{lead}, " + (f"within noise of {_listed(close)}." if len(close) else "beyond noise.")


def _across_groups(ranking: Ranking) -> Iterator[str]:
    ranks = ranking.table.pivot(index="label", columns="group", values="rank")
    ranks = ranks.dropna(axis="columns", how="all")
    everywhere = ranks.dropna().rank(method="min")
    if reversals := ranking.reversals():
        yield "The ranking changes between groups, beyond noise."
        for a, b, here, there in reversals[:MOST_SENTENCES]:
            yield f"{a} beats {b} under '{here}', and loses to it under '{there}'."
    elif min(everywhere.shape) < 2:
        return
    elif (everywhere.nunique(axis="columns") == 1).all():
        placed = "" if len(everywhere) == len(ranks) else " of those that have a rank"
        yield f"The order{placed} is the same in every group."
    else:
        yield "The order differs between groups, but no pair is shown to reverse beyond noise."


def _listed(labels: Iterable[str]) -> str:
    *others, last = labels
    return f"{', '.join(others)} and {last}" if others else last
