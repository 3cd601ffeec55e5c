"""The scenarios that come with devsim."""

from pathlib import Path

from devsim.core.errors import InputError, suggest
from devsim.core.places import bundled


def examples() -> dict[str, Path]:
    """Return each bundled scenario's file by its name, such as `paper/fig3`."""
    folder = bundled("scenarios")
    files = sorted(folder.rglob("*.yaml"), key=lambda file: (len(file.parts), file))
    return {file.relative_to(folder).with_suffix("").as_posix(): file for file in files}


def locate(scenario: str | Path) -> Path:
    """Return the file that a user means: one of theirs if it exists, or else a bundled one."""
    path, known = Path(scenario).expanduser(), examples()
    if not path.is_file() and path.as_posix() in known:
        return known[path.as_posix()]
    if path.exists():
        return path
    nearby = [str(file) for file in path.parent.glob("*.y*ml")]
    raise InputError(
        f"'{scenario}' is neither a file nor a bundled scenario. "
        f"{suggest(str(scenario), [*known, *nearby])}"
    )
