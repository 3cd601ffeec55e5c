from datetime import UTC, datetime

import pytest

from devsim.core.errors import InputError
from devsim.core.time import SECOND
from tests.contacts.readers.events import events

MOMENTS = [datetime(2024, 1, 2, 0, 5, tzinfo=UTC), datetime(2024, 1, 31, 14, 5, 9, tzinfo=UTC)]
UNIX = [moment.timestamp() for moment in MOMENTS]


@pytest.fixture
def times(load):
    def times(*cells, header="t", **keys):
        text = "".join(f"{cell}\ta\tb\n" for cell in cells)
        return [time for time, _, _ in events(load(f"{header}\ti\tj\n{text}", **keys))]

    return times


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.000Z",
        "%Y/%m/%d %H:%M:%S",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%m/%d/%y %H:%M:%S",
        "%d.%m.%Y %H:%M:%S",
        "%d %b %Y %H:%M:%S UTC",
        "%d-%b-%y %H:%M:%S",
        "%A, %B %d, %Y %H:%M:%S",
    ],
)
def test_spellings_of_dates(times, form):
    assert times(*(moment.strftime(form) for moment in MOMENTS)) == UNIX


def test_zones_and_missing_seconds(times):
    assert times("2024-01-02 01:05+01:00", "2024-01-31T10:35:09-0330") == UNIX


def test_a_day_is_never_taken_for_a_month(times):
    with pytest.raises(InputError, match=r"line 3.*dmy \(day first\) or mdy"):
        times("01/01/2024 00:05", "02/01/2024 00:05")
    assert times("02/01/2024 00:05", date_order="dmy") == UNIX[:1]
    assert times("01/02/2024 00:05", date_order="mdy") == UNIX[:1]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["13/01/2024 10:00", "14/01/2024 10:00", "01/15/2024 10:00"], "line 4.*not a date"),
        (["2024-01-02 10:00", "2024-02-30 10:00"], "line 3.*not a date"),
        (["2024-01-02 10:00", "2024-01-02 25:00"], "line 3.*not a date"),
        (["2024-01-02 10:00Z", "2024-01-02 11:00"], "line 3.*no time zone"),
        (["23:59:00", "00:01:00"], "line 3.*another day"),
        (["45293.003472", "45322.586910"], "`time_unit` to s or d"),
        (["20240102", "20240131"], "seconds or a date"),
        (["0", "4000000000"], "line 3.*100 years"),
        (["0", "1e300"], "line 3.*too large"),
    ],
)
def test_times_that_cannot_be_trusted(times, cells, message):
    with pytest.raises(InputError, match=message):
        times(*cells)


def test_units(times):
    assert times(1, 3, time_unit="min") == times(1, 3, header="Time (min)") == [60, 180]
    assert times(1, 3, header="hour") == [3600, 10800]
    assert times(1, 3, time_unit="20s") == [20, 60]
    assert times("45293.0034722222", "45322.5869097222", time_unit="d") == UNIX
    assert times("45293.0034722222", "45322.5869097222", time_unit="d", start=45300) == UNIX[1:]
    for digits in (3, 6, 9):
        assert times(*(int(time) * 10**digits for time in UNIX)) == UNIX


def test_fractions_of_unix_time_keep_their_step(load):
    rows = "".join(f"1700000000.{k},a,b\n" for k in (1, 2, 7))
    assert load(f"t,i,j\n{rows}").trace.contacts.time.tolist() == [
        0,
        SECOND // 10,
        6 * SECOND // 10,
    ]


@pytest.mark.parametrize("header", ["Date Time i j\n", ""])
def test_date_and_time_in_two_columns(load, header):
    rows = f"{header}2024-01-02 00:05:00 a b\n2024-01-31 14:05:09 b c\n"
    assert [time for time, _, _ in events(load(rows))] == UNIX
