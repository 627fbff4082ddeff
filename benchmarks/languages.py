"""The lengths of n-grams, in languages with many word forms."""

import spark_embed
from spark_embed.engine.session import local_session

LENGTHS = ((3, 6), (4, 5), (5, 6))


def ngram_lengths(bench):
    """Only words of the vocabulary are scored, so that skip-gram compares."""
    jobs = {"sgns": {"method": "sgns"}} | {
        f"{method}, {shortest} to {longest}": {"method": method, "min_ngram": shortest, "max_ngram": longest}
        for method in ("fasttext", "fasttext-cbow")
        for shortest, longest in LENGTHS
    }
    for job, options in jobs.items() if bench.language else ():
        row = {"Job": job}
        for folder in bench.language:
            spark_embed.run(folder / "corpus", bench.new_store(), spark=local_session(), quiet=True, **options)
            trained = spark_embed.WordVectors.of(bench.store)
            known = spark_embed.WordVectors(trained.words, trained.matrix)
            for score in spark_embed.evaluate(known, folder / "eval"):
                row[f"{folder.name}, {score.name.removesuffix('.txt')}"] = score.value
        yield row
