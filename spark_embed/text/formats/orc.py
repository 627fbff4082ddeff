"""ORC: each row is a record."""

from collections.abc import Iterator

import pyarrow as pa
lazy from pyarrow import orc

from spark_embed.text.formats.columnar import MAX_BATCH_ROWS, Choose, damage, seekable
from spark_embed.text.formats.columns import (
    carried_columns,
    choose_columns,
    column_of,
    leaves,
    note_carried,
    records_of_batch,
    sample_of,
)
from spark_embed.text.formats.source import Source
from spark_embed.text.records import Records


def recognises(source: Source) -> bool:
    """Text may start with these letters too, but the magic is followed by a binary header."""
    return source.first_bytes.startswith(b"ORC") and min(source.first_bytes[:32]) < ord("\t")


def read(source: Source) -> Iterator[Records]:
    place = 1
    with damage(source, "ORC", lambda: place), seekable(source) as file:
        table = orc.ORCFile(file)
        if not table.nrows:
            return
        top = {name: leaf.path[0] for name, leaf in leaves(table.schema).items()}
        chosen = choose_columns(
            table.schema, source.settings, source.url, lambda name: sample_of(table.read_stripe(0, [top[name]]), name)
        )
        carried = carried_columns(table.schema, chosen[1], source)
        columns = list({top.get(name, name) for name in (*chosen, *carried.values()) if name is not None})
        for index in range(table.nstripes):
            stripe = table.read_stripe(index, columns)
            for start in range(0, len(stripe), MAX_BATCH_ROWS):
                batch = stripe.slice(start, MAX_BATCH_ROWS)
                note_carried(batch, carried, place, source)
                yield records_of_batch(batch, *chosen, place, source.url, source.settings)
                place += len(batch)


def named_batches(source: Source, choose: Choose, most_rows: int) -> Iterator[tuple[int, dict[str, pa.Array]]]:
    place = 1
    with damage(source, "ORC", lambda: place), seekable(source) as file:
        table = orc.ORCFile(file)
        known = leaves(table.schema)
        chosen = choose(list(known)) if table.nrows else {}
        for index in range(table.nstripes):
            stripe = table.read_stripe(index, list({known[name].path[0] for name in chosen.values()}))
            for start in range(0, len(stripe), most_rows):
                batch = stripe.slice(start, most_rows)
                yield place, {key: column_of(batch, name) for key, name in chosen.items()}
                place += len(batch)
