"""The exceptions that users are meant to see."""

from typing import Self

from spark_embed.base.redaction import without_secrets

_DAMAGED = " is missing or damaged ("


class SparkEmbedError(Exception):
    """A problem that the user can fix. The message is one line that names the place and the remedy."""

    def __init__(self, message: str = "") -> None:
        super().__init__(without_secrets(message))


class DamageError(SparkEmbedError):
    """A store's file is not what was written. Only the message survives a Spark task, so it carries the place."""

    @classmethod
    def at(cls, url: str, cause: object) -> Self:
        return cls(
            f"{url}{_DAMAGED}{' '.join(str(cause).split())[:200]}); if its version was pruned, open the store again, "
            "and otherwise repair it with `spark-embed run --verify` and the usual arguments"
        )

    @property
    def url(self) -> str:
        return str(self).partition(_DAMAGED)[0]
