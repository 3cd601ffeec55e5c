"""Reading speed: a 10-million-row table, and 11 million GPS fixes.

    python -m benchmarks.reading table
    python -m benchmarks.reading cabs [cabspotting_3days.tar.gz]

Each side runs in a fresh process with an empty import cache. The clock starts once libraries and
compiled code are loaded, by reading a small sample, and the peak memory is the whole process's.
The cabs' archive, by default that in DEVSIM_TEST_DATA, is repeated in time to 11 million fixes.
"""

import io
import os
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.measure import process, seconds, table
from devsim.core.places import bundled

ROWS, FIXES = 10_000_000, 11_000_000
RADIUS, EARTH = 100, 6_371_008.8


def write_table(folder: Path, size: int, in_order: bool = True) -> Path:
    """Write contacts among 5,000 devices, twenty in each 20 s."""
    random = np.random.default_rng(0)
    time = 1_350_000_000 + 20 * random.integers(size // 20, size=size)
    i, step = random.integers(5000, size=size), random.integers(1, 5000, size=size)
    rows = {"t": np.sort(time) if in_order else time, "i": i, "j": (i + step) % 5000}
    path = folder / "table.csv"
    pyarrow.csv.write_csv(pa.table(rows), path, pyarrow.csv.WriteOptions(quoting_header="none"))
    return path


def write_cabs(folder: Path, archive: Path) -> Path:
    with tarfile.open(archive) as tar:
        texts = {Path(m.name).name: tar.extractfile(m).read() for m in tar if "new_" in m.name}
    cabs = {name: np.loadtxt(io.BytesIO(text), ndmin=2) for name, text in texts.items()}
    times = np.concatenate([fixes[:, 3] for fixes in cabs.values()])
    copies, period = round(FIXES / len(times)), (np.ptp(times) // 60 + 1) * 60
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ")
    (path := folder / "cabs").mkdir()
    for name, fixes in cabs.items():
        later = np.repeat(np.arange(copies)[::-1] * period, len(fixes))
        lat, lon, fare, time = np.tile(fixes, (copies, 1)).T
        rows = {"lat": lat, "lon": lon, "fare": fare, "t": (time + later).astype(int)}
        pyarrow.csv.write_csv(pa.table(rows), path / name, options)
    return path


def with_devsim(format: str, path: Path) -> int:
    from devsim.contacts.recorded import Recorded

    return len(Recorded(path=path, format=format).read().contacts)


def with_pandas(format: str, path: Path) -> int:
    """Return the table's rows, or the cabs' contacts from one KD-tree whose fourth axis is time."""
    if format == "table":
        return len(pd.read_csv(path))
    from scipy.spatial import KDTree

    files = sorted(path.glob("new_*.txt"))
    cabs = [pd.read_csv(file, sep=" ", names=["lat", "lon", "fare", "t"]) for file in files]
    fixes = pd.concat(cabs)
    cab = np.repeat(np.arange(len(cabs)), [len(one) for one in cabs])
    lat, lon = np.radians(fixes.lat.to_numpy()), np.radians(fixes.lon.to_numpy())
    minute = fixes.t.to_numpy() // 60
    minute = minute - minute.min()
    ring = EARTH * np.cos(lat)
    points = [ring * np.cos(lon), ring * np.sin(lon), EARTH * np.sin(lat), minute * 10.0 * RADIUS]
    tree = KDTree(np.column_stack(points), balanced_tree=False, compact_nodes=False)
    a, b = tree.query_pairs(RADIUS, output_type="ndarray").T
    events = (minute[a] * len(cabs) + cab[a]) * len(cabs) + cab[b]
    return int(np.count_nonzero(np.diff(np.sort(events[cab[a] != cab[b]]), prepend=-1)))


def time_one_side(side: str, format: str, path: str) -> None:
    read = {"devsim": with_devsim, "pandas": with_pandas}[side]
    with TemporaryDirectory() as cache:
        os.environ["DEVSIM_CACHE"] = cache
        sample = bundled("traces") / "samples" / "cabs"
        read(format, write_table(Path(cache), 100_000) if format == "table" else sample)
        print(seconds(lambda: print(read(format, Path(path)))))


def compare(job: str, format: str, path: Path) -> list[str]:
    cells, times = [job], []
    for side in ("pandas", "devsim"):
        run = process("-m", "benchmarks.reading", "side", side, format, path)
        count, elapsed = run.output.split()
        times.append(float(elapsed))
        cells.append(f"{times[-1]:.2f} s, {run.peak_megabytes:,.0f} MB, {int(count):,}")
    return [*cells, f"{times[1] / times[0]:.2f}"]


def main(job: str = "table", *arguments: str) -> None:
    if job == "side":
        time_one_side(*arguments)
        return
    header = ["job", "baseline: time, peak, count", "devsim", "devsim's time over the baseline's"]
    with TemporaryDirectory() as folder:
        if job == "cabs":
            usual = Path(os.environ.get("DEVSIM_TEST_DATA", "")) / "cabspotting_3days.tar.gz"
            path = write_cabs(Path(folder), Path(arguments[0]) if arguments else usual)
            rows = [compare("11 million fixes, against pandas and a KD-tree", "cabspotting", path)]
        else:
            rows = [
                compare(f"10 million {kind} rows, against read_csv", "table", path)
                for kind in ("sorted", "unsorted")
                for path in [write_table(Path(folder), ROWS, kind == "sorted")]
            ]
    table(header, rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
