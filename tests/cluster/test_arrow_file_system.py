"""Without hdfs-native, hdfs:// is fsspec's wrapper around a file system of Arrow's. Here it holds the local one."""

import fsspec
import numpy as np
import pyarrow as pa
import pytest
from fsspec.implementations.arrow import ArrowFSWrapper
from pyarrow.fs import LocalFileSystem

from spark_embed import SparkEmbedError
from spark_embed.base import files
from spark_embed.store.arrays import read_part, write_parts
from spark_embed.store.tables import read_table, write_part


class Wrapped(ArrowFSWrapper):
    def __init__(self, **options):
        super().__init__(LocalFileSystem(), **options)

    def rm_file(self, path):
        if not self.exists(path):
            raise OSError("HDFS delete failed")  # libhdfs does not say that the file was missing
        super().rm_file(path)


def test_files_and_tables(tmp_path):
    fsspec.register_implementation("wrapped", Wrapped, clobber=True)
    root = f"wrapped://host{tmp_path}/store"
    assert files.names(root) == []
    with pytest.raises(SparkEmbedError, match=r"cannot hold a store.*s3://"):
        files.check_can_hold_store(root)
    files.write(f"{root}/file", b"0123456789")
    ranges = [(0, None), (0, 3), (4, None), (4, 6)]
    assert [files.read(f"{root}/file", *each) for each in ranges] == [b"0123456789", b"012", b"456789", b"45"]
    write_parts(f"{root}/parts", [{"values": np.arange(3)}, {"values": np.arange(5)}])
    assert read_part(f"{root}/parts", 1)["values"].tolist() == [0, 1, 2, 3, 4]
    write_part(f"{root}/table", 0, pa.schema({"id": pa.int64()}), np.arange(3))
    assert read_table(f"{root}/table")["id"].to_pylist() == [0, 1, 2]
    files.remove(f"{root}/table")
    files.remove(f"{root}/table")
    assert files.names(root) == ["file", "parts"]
