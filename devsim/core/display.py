"""HTML for notebooks. Every value is escaped, and none is read as mathematics."""

from collections.abc import Iterable, Sequence
from html import escape


def panel(title: str, *parts: str) -> str:
    """Return a titled block. `parts` are HTML, made by the functions below."""
    style = "border-left:3px solid #0072b2;padding-left:10px"
    body = f"<b>{escape(title)}</b>{''.join(parts)}"
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{body}</div>'


def table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> str:
    def row(tag: str, cells: Sequence[object]) -> str:
        texts = (f'<{tag} style="text-align:left">{escape(str(cell))}</{tag}>' for cell in cells)
        return f"<tr>{''.join(texts)}</tr>"

    return f"<table>{row('th', header)}{''.join(row('td', cells) for cells in rows)}</table>"


def verbatim(text: str) -> str:
    return f"<pre>{escape(text)}</pre>"


def bars(heights: Sequence[float]) -> str:
    """Return a small bar chart without axes."""
    top = max(heights, default=0) or 1
    path = "".join(f"M{k}.5 40v{-40 * height / top:.1f}" for k, height in enumerate(heights))
    box = f'width="480" height="40" viewBox="0 0 {len(heights)} 40" preserveAspectRatio="none"'
    return f'<svg {box}><path d="{path}" stroke="#0072b2"/></svg>'
