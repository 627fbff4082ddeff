"""Brings another tool's vector file into a store, as the model `imported`."""

import os

import msgspec

from spark_embed.base import files
from spark_embed.store.cleaning import no_changes
from spark_embed.store.manifest import Artifact
from spark_embed.store.writer import Writer
from spark_embed.vectors.exchange.vector_file import NGRAMS, VECTORS, Imported, VectorFile


def import_vectors(
    file: str | os.PathLike[str],
    out: str | os.PathLike[str],
    format: str | None = None,
    *,
    max_words: int | None = None,
    skip_bad_records: bool = False,
    encoding: str | None = None,
) -> Imported:
    """Publishes a version of the store `out`, which may be new, with the file's vectors beside its other tables."""
    source, root = VectorFile(files.absolute(file), format, max_words, skip_bad_records, encoding), files.absolute(out)
    source.check()
    with Writer(root) as writer:
        place = writer.new_folder(VECTORS)
        try:
            result, ngrams = source.write_tables(f"{root}/{place}")
        except BaseException:
            files.remove(f"{root}/{place}")
            raise
        artifact = Artifact(
            folder=place,
            basis={"file": source.url, "format": result.format},
            tables=(VECTORS, NGRAMS) if ngrams else (VECTORS,),
            facts={"dim": result.dim, "words": result.words} | ({"ngrams": ngrams} if ngrams else {}),
        )
        version = writer.current.version
        artifacts = version.artifacts | {VECTORS: artifact}
        if "changes" in artifacts:
            artifacts["changes"] = no_changes(writer)
        result.version = writer.publish(msgspec.structs.replace(version, artifacts=artifacts), ends_run=False)
    return result
