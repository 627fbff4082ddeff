"""Files that hold text in a form that is not read, and how to get the text out."""

import re

from spark_embed.base.errors import SparkEmbedError
from spark_embed.text.formats.source import Source

_BY_SPARK = "read it with Spark and pass the DataFrame, or write it again as Parquet or with gzip"

# What it is, its first bytes once decompressed, the extensions that stand in for those, and the remedy.
_CONTAINERS = (
    ("a zip archive", rb"PK(\x03\x04|\x05\x06)", (), "unpack it with `unzip`, and name its files instead"),
    ("a tar archive", rb"(?s).{257}ustar(\0|  \0)", (), "unpack it with `tar xf`, and name its files instead"),
    ("a 7-Zip or RAR archive", rb"7z\xbc\xaf|Rar!\x1a", (), "unpack it with `7z x`, and name its files instead"),
    ("compressed with LZ4", rb"\x04\x22\x4d\x18", (), "unpack it with `lz4 -d`, and name the result instead"),
    ("compressed with a codec of Hadoop's", rb"\x89LZO", ("snappy", "lz4", "deflate", "lzo"), _BY_SPARK),
    ("an Avro or sequence file", rb"Obj\x01|SEQ\x06", (), _BY_SPARK),
    ("an Arrow file", rb"ARROW1\0|\xff{4}", (), "write it again with pyarrow.parquet.write_table"),
)
_PROLOGUE = rb"(?is)\s*+(?:<\?xml.*?\?>\s*|<!--.*?-->\s*)*+"
_MARKUP = (
    ("a MediaWiki dump", _PROLOGUE + rb"<(mediawiki\b|page>\s*<title>)", (), "convert it with WikiExtractor"),
    (
        "HTML",
        _PROLOGUE + rb"<(!doctype html|html|head|body)[\s>]",
        ("html", "htm", "xhtml"),
        "convert it with trafilatura or `pandoc -t plain`",
    ),
    (
        "XML",
        rb"(?i)\s*<(\?xml|!doctype)\s|\s*<\w[^<>]*\sxmlns[:=]",
        ("xml", "sgml", "sgm"),
        "take its text out, as with `xmllint --xpath 'string(/)'`",
    ),
    ("RTF", rb"\{\\rtf\d", (), "convert it with `pandoc -t plain`"),
    (
        "CoNLL-U",
        rb"(?:#.*\n|\n)*+1(-\d+)?(\t[^\t\n]+){5}\t(\d+|_)(\t[^\t\n]+){3}\n",
        ("conllu", "conll"),
        "take its sentences out, as with `sed -n 's/^# text = //p'`",
    ),
)


def refuse_containers(source: Source, extension: str) -> None:
    for kind, start, extensions, remedy in _CONTAINERS:
        if extension in extensions or re.match(start, source.first_bytes):
            raise SparkEmbedError(f"{source.url} is {kind}; {remedy}")


def refuse_markup(source: Source, extension: str) -> None:
    """Read as plain text, the tags would be the commonest words."""
    by_content = (row for row in _MARKUP if re.match(row[1], source.head))
    if found := next(by_content, None) or next((row for row in _MARKUP if extension in row[2]), None):
        raise SparkEmbedError(
            f"{source.url} is {found[0]}, not plain text; {found[3]}, "
            "or pass --input-format text to read it markup and all"
        )
