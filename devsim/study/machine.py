"""The cores and memory that this process may use, and a description of where it runs."""

import functools
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil
from joblib import cpu_count

VERSION = version("devsim-dfl")
PACKAGES = ("devsim-dfl", "numpy", "scipy", "numba", "simpy", "torch", "pandas", "pydantic")


def cores() -> int:
    """Return the number of cores, within the limits of a container or a batch job."""
    return int(cpu_count())


def free_memory() -> int:
    """Return the bytes that runs may take, within the limits of a container or a batch job."""
    own = psutil.Process().memory_info().rss
    return int(min([psutil.virtual_memory().available + own, *_group_limits()]))


def _group_limits() -> list[int]:
    membership, root = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
    limits = []
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controller, name = line.split(":", 2)
        file = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller)
        group = Path(name.lstrip("/"))
        limits += [root / controller / g / file for g in (group, *group.parents) if file]
    texts = [limit.read_text().strip() for limit in limits if limit.exists()]
    return [int(text) for text in texts if text.isdecimal()]


def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}}


@functools.cache
def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(models, platform.machine())


def hardware() -> dict[str, Any]:
    return {
        "system": f"{platform.system()} {platform.release()}",
        "processor": processor(),
        "cores": cores(),
        "memory": psutil.virtual_memory().total,
    }
