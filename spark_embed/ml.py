"""`Word2Vec` and `Word2VecModel` for pyspark.ml, with the parameters and methods of MLlib's."""

import atexit
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyspark.ml import Estimator, Model
from pyspark.ml.feature import _Word2VecParams
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import Vector, VectorUDT
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsReader, DefaultParamsWritable, DefaultParamsWriter
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructField

from spark_embed.api import run
from spark_embed.base import files
from spark_embed.base.arrow import to_arrow, to_numpy
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import RunOptions
from spark_embed.embedding.embedder import EmbedderSpec
from spark_embed.embedding.frames import column_type, document_vectors, open_store, read_table, with_vectors
from spark_embed.embedding.spare_copy import SpareCopy
from spark_embed.engine.dataframes import quoted
from spark_embed.engine.operations import Engine
from spark_embed.engine.spark import SparkEngine
from spark_embed.pipeline.publisher import Plan, Publisher
from spark_embed.steps.copied import copied_step, settings_of_copy
from spark_embed.store.manifest import Version
from spark_embed.store.store import Snapshot, Store
from spark_embed.vectors.space import inverse, top
from spark_embed.vectors.word_vectors import WordVectors


def _setter(name: str) -> Callable[[Any, Any], Any]:
    return lambda self, value: self._set(**{name: value})


class _Params(_Word2VecParams):
    method = Param(Params._dummy(), "method", "what --method takes, such as sgns", TypeConverters.toString)
    store = Param(Params._dummy(), "store", "where to train (default on one machine: a temporary folder)", str)
    options = Param(Params._dummy(), "options", "more options of spark_embed.run, by name", dict)

    def __init__(self) -> None:
        super().__init__()
        # None leaves the choice to the method: MLlib's one epoch at a low rate trains too little.
        self._setDefault(maxIter=None, stepSize=None, numPartitions=None, seed=1, method="sgns", store=None, options={})

    setInputCol, setOutputCol = _setter("inputCol"), _setter("outputCol")

    def getMethod(self) -> str:
        return self.getOrDefault(self.method)

    def getStore(self) -> str | None:
        return self.getOrDefault(self.store)

    def getOptions(self) -> dict[str, Any]:
        return self.getOrDefault(self.options)

    def _input_column(self, dataset: DataFrame) -> str:
        name = self.getInputCol() if self.isDefined(self.inputCol) else None
        if name not in dataset.columns or column_type(dataset, str(name)) not in (pa.list_(pa.string()), pa.string()):
            raise SparkEmbedError(f"inputCol is {name!r}; set it to a column of tokens or text among {dataset.dtypes}")
        return str(name)


class Word2Vec(Estimator, _Params, DefaultParamsReadable, DefaultParamsWritable):
    """Trains word vectors on a column of tokens. It takes MLlib's parameters, and `method`, `store` and `options`."""

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def setParams(self, **params: Any) -> Self:
        if unknown := [name for name in params if name not in {param.name for param in self.params}]:
            raise TypeError(f"Word2Vec has no parameter {unknown[0]!r}; explainParams() lists them")
        return self._set(**{name: value for name, value in params.items() if value is not None})

    setVectorSize, setWindowSize, setMinCount = map(_setter, ("vectorSize", "windowSize", "minCount"))
    setMaxIter, setStepSize, setSeed = map(_setter, ("maxIter", "stepSize", "seed"))
    setNumPartitions, setMaxSentenceLength = map(_setter, ("numPartitions", "maxSentenceLength"))
    setMethod, setStore, setOptions = map(_setter, ("method", "store", "options"))

    def _fit(self, dataset: DataFrame) -> Word2VecModel:
        column = self._input_column(dataset)
        options = {
            "method": self.getMethod(),
            "dim": self.getVectorSize(),
            "window": self.getWindowSize(),
            "min_count": self.getMinCount() or 1,
            "epochs": self.getMaxIter(),
            "rate": self.getStepSize(),
            "workers": self.getNumPartitions(),
            "seed": self.getSeed() % 2**62,
            "text_column": column,
            "keep_case": True,
            "from_scratch": True,  # a fit depends on its data alone, as cross-validation assumes
            "quiet": True,
        }
        store = self.getStore() or _temporary_store(dataset.sparkSession)
        record = run(dataset.select(quoted(column)), store, **options | self.getOptions())
        model = Word2VecModel(Store(record.store, record.version))._resetUid(self.uid)
        return self._copyValues(model)


def _temporary_store(spark: SparkSession) -> str:
    if not SparkEngine(spark).is_local:
        raise SparkEmbedError("on a cluster Word2Vec needs `store`: a folder or URL that every executor can write to")
    folder = tempfile.mkdtemp(prefix="spark-embed-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


class Word2VecModel(Model, _Params, DefaultParamsReadable, DefaultParamsWritable):
    """Gives each row the mean of its words' vectors. The vectors stay in a store, where tasks read them."""

    def __init__(self, snapshot: Snapshot | None = None) -> None:
        super().__init__()
        self._snapshot = snapshot
        self._vectors: WordVectors | None = None
        self._spare: SpareCopy | None = None

    @property
    def snapshot(self) -> Snapshot:
        """The version of the store that holds the vectors; `spark_embed.embed` and `WordVectors.of` take it."""
        if self._snapshot is None:
            raise SparkEmbedError("this model has no vectors; get one from Word2Vec.fit or Word2VecModel.load")
        return self._snapshot

    def getVectors(self) -> DataFrame:
        table = read_table(self.snapshot, f"vectors/{self.getMethod()}", spark=SparkSession.active())
        return table.select("word", array_to_vector(table["vector"]).alias("vector"))

    def findSynonyms(self, word: Any, num: int) -> DataFrame:
        return SparkSession.active().createDataFrame(
            self.findSynonymsArray(word, num), "word string, similarity double"
        )

    def findSynonymsArray(self, word: Any, num: int) -> list[tuple[str, float]]:
        """The words nearest to a vector, or to a word, which is spelled exactly and is itself left out."""
        if self._vectors is None:
            self._vectors = WordVectors.of(self.snapshot, self.getMethod())
        vectors, own = self._vectors, np.empty(0, np.int64)
        if isinstance(word, str):
            (query,), (found,) = vectors.vectors_of([word])
            if not found:
                raise vectors.unknown(word)
            own = vectors.ids([word])
        else:
            query = np.asarray(word.toArray() if isinstance(word, Vector) else word, np.float32)
            if query.shape != (vectors.dim,):
                raise SparkEmbedError(f"the vector has shape {query.shape}; give a word, or {vectors.dim} numbers")
        dots = np.concatenate([rows @ query for _, rows in vectors.blocks(len(vectors))])
        cosines = dots * inverse(vectors.norms * np.linalg.norm(query))
        cosines[own[own >= 0]] = -np.inf
        nearest = top(cosines, num)
        return list(zip(vectors.words_at(nearest), cosines[nearest].tolist(), strict=True))

    def _transform(self, dataset: DataFrame) -> DataFrame:
        spec = EmbedderSpec.of(open_store(dataset.sparkSession, self.snapshot), self.getMethod())
        field = StructField(self.getOutputCol(), VectorUDT(), metadata={"ml_attr": {"num_attrs": spec.dim}})
        column, vectors = self._input_column(dataset), partial(_dense_vectors, spec)
        return with_vectors(dataset, dataset.columns, [column], field, vectors, spec.batch_rows)

    def write(self) -> _ModelWriter:
        return _ModelWriter(self)

    @classmethod
    def read(cls) -> _ModelReader:
        return _ModelReader(cls)


def _dense_vectors(spec: EmbedderSpec, texts: list[pa.Array], first_row: int, threads: int) -> pa.StructArray:
    """Vectors as Spark stores a VectorUDT. Later stages refuse null, so nothing to embed gives zeros, as in MLlib."""
    vectors, count = document_vectors(spec, texts, first_row, threads), len(texts[0])
    values = np.zeros((count, spec.dim))
    values[to_numpy(vectors.is_valid().cast(pa.int8())) > 0] = to_numpy(vectors.flatten()).reshape(-1, spec.dim)
    offsets = to_arrow(np.arange(count + 1, dtype=np.int32) * np.int32(spec.dim))
    columns = {
        pa.field("type", pa.int8(), nullable=False): to_arrow(np.ones(count, np.int8)),  # dense
        pa.field("size", pa.int32()): pa.nulls(count, pa.int32()),
        pa.field("indices", pa.list_(pa.int32())): pa.nulls(count, pa.list_(pa.int32())),
        pa.field("values", pa.list_(pa.float64())): pa.ListArray.from_arrays(offsets, to_arrow(values)),
    }
    return pa.StructArray.from_arrays(list(columns.values()), fields=list(columns))


def _copy_vectors(source: Snapshot, model: str, root: str, engine: Engine) -> None:
    """Publishes at `root` the vectors, and the words and phrases that go with them."""
    tables = [table for table in ("phrases", "vocabulary", f"vectors/{model}") if table in source.tables]
    models = {name: each for name, each in source.version.models.items() if name == model}
    version = Version(settings=settings_of_copy(source), models=models, wanted=("vocabulary", f"vectors/{model}"))
    with Publisher(root, engine) as publisher:
        steps = {table: copied_step(source, table) for table in tables}
        publisher.publish(lambda *_: Plan(version, steps), RunOptions(quiet=True))


class _ModelWriter(DefaultParamsWriter):
    """A saved model is Spark's `metadata` and a small `store`."""

    instance: Word2VecModel

    def save(self, path: str) -> None:
        if f"{self.instance.snapshot.root}/".startswith(f"{files.absolute(path)}/") and self._has_files():
            raise SparkEmbedError(f"the model reads its vectors from {path}; save it somewhere else")
        super().save(path)

    def saveImpl(self, path: str) -> None:
        folder, engine = files.absolute(path), SparkEngine(self.sparkSession)
        engine.apply_storage_settings([folder, self.instance.snapshot.root])
        if files.names(folder):
            raise SparkEmbedError(f"{path} exists already; use write().overwrite().save(), or another path")
        super().saveImpl(path)
        if not files.exists(f"{folder}/metadata"):
            raise SparkEmbedError(f"Spark takes {path} for another place than {folder}; give a full URL")
        model = self.instance
        if model._spare and not self._has_files():
            model._spare.write(f"{folder}/store", engine)
            model._snapshot = Store(f"{folder}/store")
        else:
            _copy_vectors(model.snapshot, model.getMethod(), f"{folder}/store", engine)

    def _has_files(self) -> bool:
        snapshot = self.instance.snapshot
        return bool(files.names(snapshot.folder(f"vectors/{self.instance.getMethod()}")))


class _ModelReader(DefaultParamsReader):
    def load(self, path: str) -> Word2VecModel:
        snapshot = open_store(self.sparkSession, f"{files.absolute(path)}/store")
        model = super().load(path)
        # Overwriting a saved Pipeline deletes it before its stages are asked to save themselves.
        if (engine := SparkEngine(self.sparkSession)).local_slots:
            _copy_vectors(snapshot, model.getMethod(), root := _temporary_store(self.sparkSession), engine)
            snapshot = Store(root)
        else:
            model._spare = SpareCopy(snapshot.root, engine)
        model._snapshot = snapshot
        return model
