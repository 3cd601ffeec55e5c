"""Write a small sample of each layout: `python traces/make_samples.py [FOLDER]`.

Eight made-up people walk about a square. Every sample records that one walk, in its own way.
"""

import sys
from datetime import UTC, datetime
from itertools import combinations, groupby
from pathlib import Path
from random import Random

PEOPLE, STEPS, STEP, SIDE, RANGE = 8, 40, 20, 400, 100
START = 1_700_002_800
METRES_A_DEGREE = 111_195


def walk() -> list[tuple[int, int, float, float]]:
    """Return (time, person, x, y) for every step."""
    random = Random(1)
    spots = [[SIDE * random.random(), SIDE * random.random()] for _ in range(PEOPLE)]
    fixes = []
    for step in range(STEPS):
        for person, spot in enumerate(spots):
            spot[:] = (min(max(at + 120 * random.random() - 60, 0), SIDE) for at in spot)
            fixes.append((START + step * STEP, person, *spot))
    return fixes


def meetings(fixes: list[tuple[int, int, float, float]]) -> list[tuple[int, int, int]]:
    return [
        (time, i, j)
        for time, present in groupby(fixes, key=lambda fix: fix[0])
        for (_, i, x, y), (_, j, u, v) in combinations(present, 2)
        if (x - u) ** 2 + (y - v) ** 2 <= RANGE**2
    ]


def intervals(contacts: list[tuple[int, int, int]]) -> list[tuple[int, int, int, int]]:
    spans, known = [], set(contacts)
    for start, i, j in contacts:
        if (start - STEP, i, j) not in known:
            end = start
            while (end, i, j) in known:
                end += STEP
            spans.append((start, end, i, j))
    return spans


def date(time: int) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S}"


def degrees(x: float, y: float, separator: str) -> str:
    """Return the latitude and longitude of a spot, with the square on the equator."""
    return f"{y / METRES_A_DEGREE:.7f}{separator}{30 + x / METRES_A_DEGREE:.7f}"


def floating_cars(fixes: list[tuple[int, int, float, float]]) -> list[str]:
    lines = ["<fcd-export>"]
    for time, present in groupby(fixes, key=lambda fix: fix[0]):
        lines.append(f'  <timestep time="{time - START:.2f}">')
        lines += [f'    <vehicle id="{i}" x="{x:.2f}" y="{y:.2f}"/>' for _, i, x, y in present]
        lines.append("  </timestep>")
    return [*lines, "</fcd-export>"]


def samples() -> dict[str, list[str]]:
    fixes = walk()
    contacts = meetings(fixes)
    spans = intervals(contacts)
    changes = [(s, i, j, "up") for s, _, i, j in spans] + [
        (e, i, j, "down") for _, e, i, j in spans
    ]
    group = ["A", "B"] * (PEOPLE // 2)
    cabs = {
        f"cabs/new_{cab}.txt": [
            f"{degrees(x, y, ' ')} 0 {t}" for t, _, x, y in fixes[cab::PEOPLE][::-1]
        ]
        for cab in range(PEOPLE)
    }
    return cabs | {
        "contacts.csv": ["time,i,j", *(f"{t},{i},{j}" for t, i, j in contacts)],
        "people.csv": ["id,group", *(f"{i},{group[i]}" for i in range(PEOPLE))],
        "sociopatterns.tsv": [f"{t}\t{i}\t{j}\t{group[i]}\t{group[j]}" for t, i, j in contacts],
        "out.konect": ["% sym positive", *(f"{i} {j} 1 {t}" for t, i, j in contacts)],
        "intervals.csv": [
            "start,end,i,j",
            *(f"{date(s)},{date(e)},{i},{j}" for s, e, i, j in spans),
        ],
        "haggle.dat": [f"{i}\t{j}\t{s - START}\t{e - START}\t1\t0" for s, e, i, j in spans],
        "one.txt": [f"{t - START} CONN {i} {j} {state}" for t, i, j, state in sorted(changes)],
        "positions.csv": [
            "id,time,lat,lon",
            *(f"{i},{date(t)},{degrees(x, y, ',')}" for t, i, x, y in fixes),
        ],
        "sumo.xml": floating_cars(fixes),
        "wifi.csv": [
            "timestamp,client,AP",
            *(
                f"{date(t)},client{i},Bldg{1 + (x > SIDE / 2)}AP{1 + (y > SIDE / 2)}"
                for t, i, x, y in fixes[::5]
            ),
        ],
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "samples"
    for name, lines in samples().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("\n".join([*lines, ""]), encoding="utf-8", newline="\n")
