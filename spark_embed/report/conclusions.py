"""What the report concludes: which model is best, and whether training had settled."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from spark_embed.report.markup import Markup, tag
from spark_embed.store.store import Snapshot
from spark_embed.vectors.evaluation import Score, quality

# Training has settled if its last tenth changed the loss by less than 1%.
LAST_STRETCH, SETTLED_CHANGE = 0.1, 0.01


def conclusions(store: Snapshot, scores: Mapping[str, Sequence[Score]]) -> list[Markup]:
    if not scores:
        return []
    is_unscored_log = store.settings.item_column and not any(scores.values())
    best = ["The hit rates of the models stand under Recommendations."] if is_unscored_log else _best(scores)
    return [tag("p", *best, id="best"), tag("ul", *_settling(store, scores), id="settled")]


def ranked(scores: Mapping[str, Sequence[Score]]) -> dict[str, Sequence[Score]]:
    """The same scores, the best model's first."""
    return dict(sorted(scores.items(), key=lambda each: -(quality(each[1]) or 0)))


def _best(scores: Mapping[str, Sequence[Score]]) -> list[object]:
    (best, its), *others = ranked(scores).items()
    if not its:
        return ["Nothing was scored, so no model is named best. Give --eval files of word pairs or analogies."]
    if quality(its) is None:
        return ["The words here cover too little of the evaluation files to give a score."]
    mean = f"{quality(its):.3f}"
    if not others:
        return [tag("strong", best), f" is the only model here. Its mean score is {mean}."]
    if tied := [model for model, found in others if f"{quality(found):.3f}" == mean]:
        return [tag("strong", " and ".join([best, *tied])), f" tie for best, with a mean score of {mean}."]
    by_file = [
        [score.value or 0 for score in row] for row in zip(*scores.values(), strict=True) if row[0].value is not None
    ]
    place = list(scores).index(best)
    leads = sum(values[place] == max(values) for values in by_file)
    return [
        tag("strong", f"{best} is the best model"),
        f", with a mean score of {mean}; {others[0][0]} is next, with {quality(others[0][1]):.3f}. ",
        f"It leads on {leads} of the {len(by_file)} scored files." if len(by_file) > 1 else "",
    ]


def _settling(store: Snapshot, models: Iterable[str]) -> Iterable[Markup]:
    for model in models:
        if f"loss/{model}" not in store.tables:
            continue
        epochs, losses = map(np.asarray, store.read(f"loss/{model}", ["epoch", "loss"]).columns)
        if len(losses) < 2:
            yield tag("li", tag("strong", model), " has one loss only, which cannot show whether it had settled.")
            continue
        earlier = np.interp((1 - LAST_STRETCH) * epochs[-1], epochs, losses)
        change = losses[-1] / earlier - 1 if earlier else 0
        found = f": its loss {'rose' if change > 0 else 'fell'} by {abs(change):.1%} in the last tenth of training."
        if abs(change) < SETTLED_CHANGE:
            yield tag("li", tag("strong", f"{model} had settled"), found)
        else:
            longer = "a lower --svd-tolerance" if store.vectors(model).singular_values else "more --epochs"
            remedy = f" Try {'a lower --rate' if change > 0 else longer}."
            yield tag("li", tag("strong", f"{model} had not settled"), found, remedy)
