import pytest

from spark_embed import Store
from spark_embed.base.errors import SparkEmbedError


def test_spark_without_delta_says_what_it_lacks(spark, count, topics, store):
    with pytest.raises(SparkEmbedError, match=r"^cannot read delta:absent: .*write \./ before a folder$"):
        count("delta:absent")
    for _ in range(2):  # the next run tries again
        with pytest.raises(SparkEmbedError, match=r"^the version is current, but .*runtime and a catalog for Delta"):
            count(topics, tables="documents", catalog="default", catalog_format="delta")
    assert Store(store).number == 1
