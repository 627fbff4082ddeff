import shutil

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel, feature
from pyspark.ml.linalg import Vectors

from spark_embed import SparkEmbedError
from spark_embed.ml import Word2Vec, Word2VecModel

PARAMS = {"vectorSize": 8, "minCount": 0, "maxIter": 5, "seed": -3, "inputCol": "words", "outputCol": "features"}


@pytest.fixture(scope="module")
def frame(spark, lines):
    return spark.createDataFrame([(line.split(), Vectors.sparse(3, {1: 2})) for line in lines], ["words", "earlier"])


@pytest.fixture(scope="module")
def model(frame):
    return Word2Vec(**PARAMS, options={"sample": 0}).fit(frame)


def test_it_has_every_method_and_parameter_of_mllibs():
    for ours, theirs in ((Word2Vec, feature.Word2Vec), (Word2VecModel, feature.Word2VecModel)):
        assert {name for name in dir(theirs) if name[0] != "_"} <= set(dir(ours))
    assert Word2Vec().setWindowSize(3).setMethod("cbow").copy().getWindowSize() == 3
    with pytest.raises(TypeError, match="vector_size"):
        Word2Vec(vector_size=3)


def test_results_have_mllibs_schemas_and_words(frame, model):
    theirs = feature.Word2Vec(**PARAMS | {"maxIter": 1}).fit(frame)
    assert model.transform(frame).schema == theirs.transform(frame).schema
    assert model.getVectors().dtypes == theirs.getVectors().dtypes
    assert model.findSynonyms("cat", 2).dtypes == theirs.findSynonyms("cat", 2).dtypes
    assert dict(model.getVectors().collect()).keys() == dict(theirs.getVectors().collect()).keys()


def test_transform_and_synonyms(spark, frame, model):
    vectors = {word: vector.toArray() for word, vector in model.getVectors().collect()}
    row = model.transform(frame).first()
    assert row.earlier == Vectors.sparse(3, {1: 2})
    np.testing.assert_allclose(row.features, np.mean([vectors[word] for word in row.words], axis=0), atol=1e-6)
    nothing = spark.createDataFrame([(["CAT"],), ([],)], "words array<string>")
    assert [row.features for row in model.transform(nothing).collect()] == [Vectors.dense([0] * 8)] * 2
    units = {word: vector / np.linalg.norm(vector) for word, vector in vectors.items()}
    nearest = sorted(units, key=lambda word: -units[word] @ units["cat"])
    assert [word for word, _ in model.findSynonymsArray("cat", 3)] == nearest[1:4]
    assert model.findSynonymsArray(Vectors.dense(vectors["cat"]), 1) == [("cat", pytest.approx(1))]
    with pytest.raises(SparkEmbedError, match="'CAT' is not among"):
        model.findSynonyms("CAT", 1)


def test_a_saved_pipeline_outlives_its_store(spark, lines, tmp_path):
    texts = spark.createDataFrame([(line,) for line in lines], "text string")
    ours = Word2Vec(**PARAMS, method="fasttext", store=tmp_path / "store", options={"buckets": 1000, "phrases": True})
    Pipeline(stages=[feature.Tokenizer(inputCol="text", outputCol="words"), ours]).save(str(tmp_path / "pipeline"))
    fitted = Pipeline.load(str(tmp_path / "pipeline")).fit(texts)
    new = spark.createDataFrame([("donkeys in new york",)], "text string")
    before = fitted.transform(new).collect()
    fitted.save(str(tmp_path / "model"))
    shutil.rmtree(tmp_path / "store")
    loaded = PipelineModel.load(str((tmp_path / "model").rename(tmp_path / "moved")))
    assert loaded.transform(new).collect() == before
    assert (loaded.stages[1].getMethod(), loaded.stages[1].getVectorSize()) == ("fasttext", 8)


def test_saving_writes_over_only_on_request_and_loses_no_vectors(model, tmp_path):
    path = str(tmp_path / "model")
    model.save(path)
    with pytest.raises(SparkEmbedError, match="exists already"):
        model.save(path)
    model.write().overwrite().save(path)
    loaded = Word2VecModel.load(path)
    loaded.write().overwrite().save(path)
    assert Word2VecModel.load(path).findSynonymsArray("cat", 3) == model.findSynonymsArray("cat", 3)
    assert loaded.findSynonymsArray("cat", 3) == model.findSynonymsArray("cat", 3)
