"""Delta and Iceberg tables on the S3 server."""

import os

import pyarrow as pa
import pytest

import spark_embed
from spark_embed.base import files
from tests.corpora import rows

ROWS = pa.table({"id": [1, 2, 3], "text": ["kept", "deleted", "filtered"], "dt": ["a b:%", "a b:%", "c"]})


def write_delta(url, endpoint, _):
    deltalake = pytest.importorskip("deltalake")
    options = {"aws_endpoint_url": endpoint, "aws_allow_http": "true", "aws_region": "us-east-1"}
    deltalake.write_deltalake(url, ROWS, partition_by=["dt"], storage_options=options)
    deltalake.DeltaTable(url, storage_options=options).delete("id = 2")
    return f"delta:{url}"


def write_iceberg(url, endpoint, folder):
    settings = {"s3.endpoint": endpoint, "s3.region": "us-east-1", "py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"}
    catalogs = pytest.importorskip("pyiceberg.catalog")
    catalog = catalogs.load_catalog("lake", uri=f"sqlite:///{folder}/catalog.db", warehouse=url, **settings)
    catalog.create_namespace("docs")
    table = catalog.create_table("docs.reviews", ROWS.schema)
    table.append(ROWS)
    table.delete("id = 2")
    return f"iceberg:{table.metadata_location}"


@pytest.mark.parametrize("write", [write_delta, write_iceberg])
def test_a_table_on_s3(write, s3, engine, tmp_path):
    table = write(files.absolute(f"{s3}/table"), os.environ["AWS_ENDPOINT_URL"], tmp_path)
    spark_embed.count(f"{table} WHERE id < 3", tmp_path / "store", spark=engine, min_count=1, quiet=True)
    assert rows(tmp_path / "store", "vocabulary", "word") == [("kept",)]
