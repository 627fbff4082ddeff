"""The one tokenizer, for training and for every later look-up."""

import unicodedata
from dataclasses import dataclass

from spark_embed.settings import Settings

PHRASE_JOINER = "_"


@dataclass(frozen=True)
class Tokenizer:
    settings: Settings
    phrases: frozenset[tuple[str, str]] = frozenset()

    def __call__(self, text: str) -> list[str]:
        """The tokens of a text, phrases joined."""
        return self.words(text)

    def words(self, text: str) -> list[str]:
        """The tokens of a text before phrases are joined."""
        import re

        text = unicodedata.normalize("NFKC", text).lower()
        return re.findall(r"[^\W_]+", text)
