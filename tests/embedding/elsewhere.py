"""Run by test_other_sparks: `elsewhere.py MASTER STORE FOLDER` prints what a session there computes."""

import json
import sys

from pyspark.ml import Pipeline, PipelineModel

import spark_embed
from spark_embed.engine.session import local_session
from spark_embed.ml import Word2Vec

master, store, folder = sys.argv[1:]
spark = local_session(master)

frame = spark.createDataFrame([(1, "Cat", ["a", "b"] * 9), (2, None, [])], "id int, text string, words array<string>")
estimator = Word2Vec(inputCol="words", outputCol="features", vectorSize=2, maxIter=1, options={"sample": 0})
Pipeline(stages=[estimator]).fit(frame).save(folder)
PipelineModel.load(folder).write().overwrite().save(folder)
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
