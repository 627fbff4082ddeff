"""The report's sections on the corpus, training, scores and changes. Each is of bounded size."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow.compute as pc

from spark_embed.report.conclusions import ranked
from spark_embed.report.markup import Markup, chart, chart_text, note, table, tag
from spark_embed.store.store import Snapshot
from spark_embed.vectors.evaluation import Score
from spark_embed.vectors.score_table import score_table
from spark_embed.vectors.space import WordList, WordSpace

CURVE_POINTS, LISTED_WORDS, TICK_LETTERS = 400, 200, 16
MODEL_COLOURS = ("#2f6fdb", "#e8833a", "#1f9d7a", "#c2477f", "#7b5cd6", "#b39412", "#3aa6c4", "#6b7686")


def corpus(store: Snapshot, spaces: Mapping[str, WordSpace]) -> list[Markup]:
    vocabulary: WordList = next(iter(spaces.values()), WordList([]))
    if "vocabulary" in store.tables:
        columns = store.read("vocabulary", ["word", "count"])
        vocabulary = WordList(columns["word"], np.asarray(columns["count"]))
    figures = {
        "tokens": getattr(store.corpus, "tokens", None),
        "words in the vocabulary": len(vocabulary),
        "documents": getattr(store.corpus, "documents", None),
        "shards": getattr(store.corpus, "shards", None),
        "bad records skipped": getattr(store.corpus, "skipped", None),
    }
    tiles = (tag("div", tag("strong", f"{value:,}"), name) for name, value in figures.items() if value is not None)
    content = [tag("div", *tiles, class_="tiles")]
    counted = np.count_nonzero(vocabulary.counts)
    if not counted:
        return [*content, note("These words came without counts, so there is no frequency curve.")]
    ranks = np.unique(np.geomspace(1, counted, CURVE_POINTS).round().astype(np.int64))
    ids = np.argsort(-vocabulary.counts, kind="stable")[ranks - 1]
    curve = {
        "x": ranks.tolist(),
        "y": vocabulary.counts[ids].tolist(),
        "text": list(map(chart_text, vocabulary.words_at(ids))),
        "mode": "lines",
        "hovertemplate": "%{text}<br>rank %{x:,}, count %{y:,}<extra></extra>",
    }
    log = {"type": "log", "dtick": 1}
    return [*content, chart([curve], xaxis=_axis("rank", **log), yaxis=_axis("count", **log))]


def training(store: Snapshot, models: Iterable[str]) -> list[Markup]:
    curves = []
    for model, colour in _colours(models).items():
        if f"loss/{model}" not in store.tables:
            continue
        losses = store.read(f"loss/{model}").to_pydict()
        unit = "round" if store.vectors(model).singular_values else "epoch"
        curve = {"x": losses[unit], "y": losses["loss"], "mode": "lines+markers", "line": {"color": colour}}
        figure = chart([curve], xaxis=_axis(unit), margin={"l": 44, "r": 8, "t": 8, "b": 40})
        curves.append(tag("div", tag("h3", model), figure))
    if not curves:
        return []
    return [note("Each method has its own loss, so heights do not compare."), tag("div", *curves, class_="columns")]


def scores(found: Mapping[str, Sequence[Score]]) -> list[Markup]:
    if not any(found.values()):
        return []
    colours, found = _colours(found), ranked(found)
    names = [chart_text(score.name, TICK_LETTERS) for score in next(iter(found.values()))]
    places = list(range(len(names)))
    bars = [
        {
            "type": "bar",
            "orientation": "h",
            "name": chart_text(model),
            "x": [score.value for score in of_model],
            "y": places,
            "marker": {"color": colours[model]},
            "hovertemplate": "%{x:.3f}",
        }
        for model, of_model in found.items()
    ]
    legend = (tag("span", model, style=f"border-color: {colours[model]}") for model in found)
    ticks = {"tickvals": places, "ticktext": names, "automargin": True, "autorange": "reversed", "ticksuffix": " "}
    height = 70 + len(names) * (14 + 12 * len(found))
    header, rows, coverage = score_table(found)
    return [
        tag("p", *legend, class_="legend"),
        chart(bars, f"height: {height}px", xaxis=_axis("score"), yaxis=ticks),
        table(header, rows, "wide"),
        *([note(coverage)] if coverage else []),
    ]


def changes(store: Snapshot) -> list[Markup]:
    if "changes" not in store.tables:
        return []
    rows = store.read("changes")
    if not len(rows):
        return [note("No words are new, dropped or moved since the version before, or there is none before.")]
    lists = []
    for change in ("new", "dropped"):
        words = rows.filter(pc.field("change") == change).sort_by([("count", "descending")])
        listed = words.select(["word", "count"]).slice(0, LISTED_WORDS).to_pydict().values()
        title = f"{change.capitalize()} words: {len(words):,}"
        cut = [note(f"The {LISTED_WORDS} commonest; the table “changes” has all.")] if len(words) > LISTED_WORDS else []
        listing = table(["word", "count"], zip(*listed, strict=True)) if len(words) else note("None.")
        lists.append(tag("div", tag("h3", title), *cut, listing))
    content = [tag("div", *lists, class_="columns")]
    moved = rows.filter(pc.field("change") == "moved").sort_by("similarity")
    for place, model in enumerate(sorted(moved["method"].unique().to_pylist())):
        columns = ["word", "count", "similarity", "neighbours_before", "neighbours_after"]
        cells = moved.filter(pc.field("method") == model).select(columns).slice(0, LISTED_WORDS).to_pydict().values()
        header = ["word", "count", "cosine with its old vector", "neighbours before", "neighbours after"]
        listing, state = table(header, zip(*cells, strict=True), "scroll wide"), {} if place else {"open": ""}
        content.append(tag("details", tag("summary", f"Moved most in {model}"), listing, **state))
    return content


def _colours(models: Iterable[str]) -> dict[str, str]:
    return {model: MODEL_COLOURS[place % len(MODEL_COLOURS)] for place, model in enumerate(models)}


def _axis(title: str, **options: object) -> dict:
    return {"title": {"text": title}, **options}
