"""Puts the report's sections, style and scripts into one file."""

import os
from collections.abc import Sequence
from importlib import resources

from plotly.offline import get_plotlyjs

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.report import sections
from spark_embed.report.conclusions import conclusions
from spark_embed.report.markup import Markup, tag
from spark_embed.report.next_scores import next_item_section
from spark_embed.report.word_map import word_map
from spark_embed.store.store import Store
from spark_embed.vectors.evaluation import compare_on
from spark_embed.vectors.evaluation_sets import Locations, read_sets
from spark_embed.vectors.exchange.destination import destination
from spark_embed.vectors.sparse import representation

MAP_WORDS, MAX_MAP_WORDS = 2000, 10_000

# The policy forbids the page any request.
HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; script-src 'unsafe-inline'; "
    "style-src 'unsafe-inline'; img-src data: blob:\">"
)


def write_report(
    store: Store | str | os.PathLike[str],
    to: str | os.PathLike[str],
    *,
    eval_files: Locations = (),
    rating_column: str | None = None,
    methods: Sequence[str] = (),
    words: int = MAP_WORDS,
) -> str:
    """Writes the report on a version and gives its location. The first of the models is the one that is mapped."""
    if not 1 <= words <= MAX_MAP_WORDS:
        raise SparkEmbedError(f"--words cannot be {words}: expected 1 to {MAX_MAP_WORDS:,}")
    url = destination(to)
    store = store if isinstance(store, Store) else Store(store)
    methods = [methods] if isinstance(methods, str) else methods
    spaces = {method: representation(store, method) for method in methods or store.methods}
    rating_column = rating_column or store.settings.rating_column
    sets = read_sets(eval_files or store.settings.eval_files, rating_column) if spaces else []
    scores = dict(zip(spaces, compare_on(list(spaces.values()), sets), strict=True))
    contents = {
        "Conclusions": conclusions(store, scores),
        "Corpus": sections.corpus(store, spaces),
        "Loss": sections.training(store, spaces),
        "Scores": sections.scores(scores),
        "Recommendations": next_item_section(store, spaces),
        "Words": word_map(store, spaces, words),
        "Changes": sections.changes(store),
    }
    files.write(url, _page(store, {title: content for title, content in contents.items() if content}).encode())
    return url


def _page(store: Store, contents: dict[str, list[Markup]]) -> str:
    name = store.root.rpartition("/")[2]
    created = next(version.created for version in store.manifest.versions if version.number == store.number)
    about = f"Version {store.number}, published {created:%Y-%m-%d %H:%M} UTC"
    if models := [f"{model} ({vectors.dim})" for model, vectors in store.models.items()]:
        about += f" · models and dimensions: {', '.join(models)}"
    links = tag("nav", *(tag("a", title, href=f"#section-{title.lower()}") for title in contents))
    body = (tag("section", tag("h2", title), *part, id=f"section-{title.lower()}") for title, part in contents.items())
    head = tag("head", HEAD, tag("title", f"{name} · spark-embed report"), tag("style", _asset("report.css")))
    scripts = tag("script", Markup(get_plotlyjs())), tag("script", _asset("word_map.js"), _asset("report.js"))
    header = tag("header", tag("h1", name), tag("p", about), links)
    return "<!doctype html>" + tag("html", head, tag("body", header, tag("main", *body), *scripts), lang="en")


def _asset(name: str) -> Markup:
    return Markup(resources.files("spark_embed.report").joinpath(name).read_text("utf-8"))
