"""The columns of every public table."""

import pyarrow as pa

VECTOR = pa.list_(pa.float32())

VOCABULARY = pa.schema(
    {"id": pa.int32(), "word": pa.string(), "count": pa.int64(), "doc_freq": pa.int64(), "idf": pa.float64()}
)
DOCUMENTS = pa.schema({"doc_id": pa.int64(), "source": pa.string(), "tokens": pa.int64()})
TFIDF = pa.schema({"doc_id": pa.int64(), "word_id": pa.int32(), "count": pa.int64(), "tfidf": pa.float64()})
COOCCURRENCE = pa.schema({"word_id": pa.int32(), "context_id": pa.int32(), "weight": pa.float64()})
PPMI = pa.schema({"word_id": pa.int32(), "context_id": pa.int32(), "ppmi": pa.float32()})
PHRASES = pa.schema(
    {
        "first": pa.string(),
        "second": pa.string(),
        "count": pa.int64(),
        "score": pa.float64(),
        "words": pa.list_(pa.string()),
    }
)
SKIPPED = pa.schema({"file": pa.string(), "place": pa.int64(), "reason": pa.string()})
VECTORS = pa.schema({"id": pa.int32(), "word": pa.string(), "count": pa.int64(), "vector": VECTOR})
NGRAMS = pa.schema({"bucket": pa.int32(), "vector": VECTOR})
PROJECTION = pa.schema({"id": pa.int32(), "vector": VECTOR})
LOSS = pa.schema({"round": pa.int32(), "epoch": pa.float64(), "loss": pa.float64()})
NEIGHBOURS = pa.schema({"word": pa.string(), "rank": pa.int32(), "neighbour": pa.string(), "similarity": pa.float32()})
CONTEXTS = pa.schema(
    {"id": pa.int32(), "word": pa.string(), "query": VECTOR, "candidate": VECTOR, "bias": pa.float32()}
)
RECOMMENDATIONS = pa.schema(
    {"word": pa.string(), "rank": pa.int32(), "recommended": pa.string(), "score": pa.float32()}
)
CHANGES = pa.schema(
    {
        "word": pa.string(),
        "change": pa.string(),
        "method": pa.string(),
        "count": pa.int64(),
        "similarity": pa.float32(),
        "neighbours_before": pa.list_(pa.string()),
        "neighbours_after": pa.list_(pa.string()),
    }
)
WORDNET_SENSES = pa.schema({"word": pa.string(), "pos": pa.string(), "number": pa.int32(), "synset": pa.string()})
WORDNET_SYNSETS = pa.schema(
    {
        "synset": pa.string(),
        "pos": pa.string(),
        "gloss": pa.string(),
        "examples": pa.list_(pa.string()),
        "words": pa.list_(pa.string()),
    }
)
WORDNET_RELATIONS = pa.schema(dict.fromkeys(("synset", "relation", "target", "word", "target_word"), pa.string()))
EMBEDDED = pa.schema({"id": pa.string(), "file": pa.string(), "place": pa.int64(), "vector": VECTOR})
