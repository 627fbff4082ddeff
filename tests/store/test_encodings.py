import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spark_embed.store import schemas
from spark_embed.store.tables import write_part

SCHEMAS = {name: schema for name, schema in vars(schemas).items() if isinstance(schema, pa.Schema)}


def chunks(folder):
    group = pq.read_metadata(folder / "part-00000.parquet").row_group(0)
    return [group.column(number) for number in range(group.num_columns)]


def value_of(kind):
    if pa.types.is_list(kind):
        return [value_of(kind.value_type)]
    return "a" if pa.types.is_string(kind) else pa.scalar(1).cast(kind).as_py()


@pytest.mark.parametrize("name", SCHEMAS)
def test_tables_use_only_the_first_encodings_of_parquet(name, tmp_path):
    write_part(str(tmp_path), 0, SCHEMAS[name], *([value_of(kind)] for kind in SCHEMAS[name].types))
    assert {encoding for chunk in chunks(tmp_path) for encoding in chunk.encodings} == {"PLAIN", "RLE"}


def test_the_sorted_column_takes_next_to_no_space(tmp_path):
    cells = np.arange(100_000)
    write_part(str(tmp_path), 0, schemas.COOCCURRENCE, cells // 100, cells % 100, np.ones(len(cells)))
    assert chunks(tmp_path)[0].total_compressed_size < len(cells) / 10
