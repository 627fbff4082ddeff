"""The report's section on an event log: how well each model offers the next item."""

from collections.abc import Iterable

from spark_embed.report.markup import Markup, note, table, tag
from spark_embed.store.store import Snapshot
from spark_embed.vectors.next_item import OFFERED, NoPairs, event_log, latest_sequences, scores_on


def next_item_section(store: Snapshot, models: Iterable[str]) -> list[Markup]:
    if "sequences" not in store.version.artifacts:
        return []
    log = event_log(store)
    order = "order matters" if log.is_ordered else "no order shows"
    about = tag(
        "p",
        f"{log.events:,} events in {log.sequences:,} sequences, within which {order}. ",
        f"Left out: {log.without_item:,} with no item, and {log.without_sequence:,} with no sequence.",
    )
    try:
        scores = scores_on(
            store, latest_sequences(store), [each for each in models if f"contexts/{each}" in store.tables]
        )
    except NoPairs:
        return [about, note("The latest sequences have no two different items in a row, so nothing was scored.")]
    rows = [(each.method, f"{each.hit_rate:.3f}", f"{each.ndcg:.3f}", f"{each.catalogue:.1%}") for each in scores]
    caution = (
        f"{scores[0].pairs:,} pairs from the latest tenth of the sequences, with {OFFERED} items offered for each. "
        "The models and the counts have seen these events, which flatters the counts most. "
        "For a fair comparison, run evaluate --next on later events."
    )
    return [about, table(("method", "hit rate", "NDCG", "catalogue offered"), rows, "wide"), note(caution)]
