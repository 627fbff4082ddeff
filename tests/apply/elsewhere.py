"""Run by test_other_sparks: `elsewhere.py master|remote STORE FOLDER` prints what that kind of session computes."""

import json
import socket
import sys

from pyspark.ml import Pipeline, PipelineModel
from pyspark.sql import SparkSession

import spark_embed
from spark_embed.ml import Word2Vec

kind, store, folder = sys.argv[1:]
with socket.create_server(("127.0.0.1", 0)) as free:
    port = free.getsockname()[1]
builder = SparkSession.builder.config("spark.ui.enabled", "false").config("spark.driver.host", "127.0.0.1")
builder.config("spark.connect.grpc.binding.address", "127.0.0.1").config("spark.connect.grpc.binding.port", port)
spark = getattr(builder, kind)("local[1]").getOrCreate()

frame = spark.createDataFrame([(1, "Cat", ["a", "b"] * 9), (2, None, [])], "id int, text string, words array<string>")
estimator = Word2Vec(inputCol="words", outputCol="features", vectorSize=2, maxIter=1, options={"sample": 0})
Pipeline(stages=[estimator]).fit(frame).save(folder)
model = PipelineModel.load(folder)
found = {
    "module": type(spark).__module__,
    "version": spark.version,
    "documents": spark_embed.embed(frame, store).collect(),
    "word": spark_embed.embed_words(frame, store, word_column="text").first().vector,
    "features": [row.features.tolist() for row in model.transform(frame).collect()],
    "vectors": [row.vector.tolist() for row in model.stages[0].getVectors().collect()],
}
print(json.dumps(found))
spark.stop()
