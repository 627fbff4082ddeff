"""Pieces of HTML. Every value that goes into one is escaped, unless it is `Markup` already."""

import html
import json
from collections.abc import Iterable, Sequence
from typing import Any

SHOWN_LETTERS = 60  # a token may be a megabyte long


class Markup(str):
    """Text that is HTML already."""


def tag(name: str, *children: object, **attributes: str) -> Markup:
    """An element. The attribute `class` is spelled `class_`."""
    given = "".join(f' {key.rstrip("_")}="{html.escape(value)}"' for key, value in attributes.items())
    return Markup(f"<{name}{given}>{joined(children)}</{name}>")


def joined(children: Iterable[object]) -> Markup:
    return Markup("".join(child if isinstance(child, Markup) else html.escape(str(child)) for child in children))


def note(text: str) -> Markup:
    return tag("p", text, class_="note")


def table(header: Sequence[str], rows: Iterable[Sequence[object]], class_: str = "scroll") -> Markup:
    """With the class `wide`, a narrow screen shows each row as a card, in which every cell names its column."""

    def cells(row: Sequence[object]) -> Iterable[Markup]:
        return (tag("td", _cell(value), title=name) for name, value in zip(header, row, strict=True))

    head = tag("thead", tag("tr", *(tag("th", name) for name in header)))
    return tag("div", tag("table", head, tag("tbody", *(tag("tr", *cells(row)) for row in rows))), class_=class_)


def data(value: Any, **attributes: str) -> Markup:
    """JSON for the page's script. With no `<` in it, nothing can end the element early."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return tag("script", Markup(text), type="application/json", **attributes)


def chart(traces: list[dict], style: str = "", **layout: Any) -> Markup:
    """A plotly figure, which the page's script draws."""
    return tag("div", data({"traces": traces, "layout": layout}), class_="chart", style=style)


def chart_text(text: str, letters: int = SHOWN_LETTERS) -> str:
    """Plotly reads tags and entities in every label, and knows no entity for a quotation mark."""
    return html.escape(shown(text, letters), quote=False)


def shown(word: str, letters: int = SHOWN_LETTERS) -> str:
    """A word cut to a readable length, with its invisible characters spelled out."""
    word = word if len(word) <= letters else word[:letters] + "…"
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in word)


def _cell(value: object) -> object:
    if value is None:
        return "–"
    if isinstance(value, list):
        return joined(tag("bdi", shown(word), class_="word") for word in value)
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else tag("bdi", shown(str(value)))
