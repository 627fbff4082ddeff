"""The methods by name. A new one is a `Trainer` in a file of its own, and a line here."""

from spark_embed.train.glove import Glove
from spark_embed.train.svd import Svd
from spark_embed.train.trainer import Trainer
from spark_embed.train.word2vec.training import Cbow, FastText, FastTextCbow, SkipGram

METHODS: dict[str, type[Trainer]] = {
    "sgns": SkipGram,
    "cbow": Cbow,
    "fasttext": FastText,
    "fasttext-cbow": FastTextCbow,
    "glove": Glove,
    "svd": Svd,
}
