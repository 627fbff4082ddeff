"""Finds the WordNet database and opens it with NLTK. Whatever relies on NLTK's internals is here."""

import io
import os
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

import nltk.data
from nltk.corpus.reader.wordnet import Synset, WordNetCorpusReader, WordNetError

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError

PARTS_OF_SPEECH = {"noun": "n", "verb": "v", "adjective": "a", "adverb": "r"}
NEEDED = [name for part in ("noun", "verb", "adj", "adv") for name in (f"index.{part}", f"data.{part}", f"{part}.exc")]
SYSTEM_PLACES = ("/usr/share/wordnet", "/usr/share/wordnet-3.0/dict", "/usr/local/WordNet-3.0/dict")
HOW_TO_GET = "`apt install wordnet-base` or `python -m nltk.downloader wordnet` installs it"


def usual_places() -> list[str]:
    """The places that WordNet's own programs, Linux packages and NLTK use."""
    named = [os.environ[name] for name in ("WNSEARCHDIR", "WNHOME") if os.environ.get(name)]
    return [*named, *SYSTEM_PLACES, *map(str, nltk.data.path)]


def open_database(location: str | os.PathLike[str] | None) -> Reader:
    for place in map(files.absolute, usual_places() if location is None else [location]):
        for inside in ("", "/dict", "/wordnet", "/wordnet.zip", "/corpora/wordnet", "/corpora/wordnet.zip"):
            url = place + inside
            try:
                if contents := _contents(url):
                    return Reader(url, contents)
            except (zipfile.BadZipFile, WordNetError, ValueError, StopIteration, IndexError, RuntimeError) as error:
                raise damaged(url) from error
    where = "the usual places; name its folder with --database, or" if location is None else f"{location};"
    raise SparkEmbedError(f"there is no WordNet database in {where} {HOW_TO_GET}")


def damaged(url: str) -> SparkEmbedError:
    return SparkEmbedError(f"the WordNet database in {url} is damaged; {HOW_TO_GET} again")


def _contents(url: str) -> dict[str, bytes]:
    """The database's files in a folder or a zip archive; none if it is not there."""
    fs, path = files.locate(url)
    if url.lower().endswith(".zip") and fs.isfile(path):
        with files.reading(url) as file, zipfile.ZipFile(file) as archive:
            members = {member.rpartition("/")[2]: member for member in archive.namelist()}
            found = {name: archive.read(members[name]) for name in NEEDED if name in members}
    else:
        found = {name: bytes(files.read(f"{url}/{name}")) for name in NEEDED if files.exists(f"{url}/{name}")}
    if found and (lacking := [name for name in NEEDED if not found.get(name)]):
        raise SparkEmbedError(f"the WordNet database in {url} lacks {', '.join(lacking)}; {HOW_TO_GET} whole")
    return found


class _InMemory(nltk.data.PathPointer):
    """Files that have been read already, so that a database may lie on any file system."""

    def __init__(self, contents: dict[str, bytes], name: str = "") -> None:
        self._contents, self._name = contents, name

    def join(self, fileid: str) -> _InMemory:
        return _InMemory(self._contents, fileid)

    def open(self, encoding: str | None = None) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self._contents[self._name]), encoding)

    def file_size(self) -> int:
        return len(self._contents[self._name])


class Reader(WordNetCorpusReader):
    """NLTK's reader, without its need for `lexnames` and `index.sense`, which Debian's wordnet-base leaves out."""

    def __init__(self, url: str, contents: dict[str, bytes]) -> None:
        self.url = url
        # The names of the lexicographers' files are never shown, so their two-digit numbers stand in for them.
        lexnames = "".join(f"{number} {number} 0\n" for number in range(100)).encode()
        with warnings.catch_warnings(action="ignore"):  # that there are no other languages
            super().__init__(_InMemory({**contents, "lexnames": lexnames}), None)

    def open(self, file: str) -> Any:
        return self.root.join(file).open("utf-8")

    def map_wn(self, version: str = "wordnet") -> None:
        """Only other languages need this mapping."""

    def synset_from_pos_and_offset(self, pos: str, offset: int) -> Synset:
        try:
            with warnings.catch_warnings(action="error", category=UserWarning):  # NLTK would warn and give None
                return super().synset_from_pos_and_offset(pos, offset)
        except (UserWarning, WordNetError, StopIteration) as error:
            raise damaged(self.url) from error

    def index(self) -> Iterator[tuple[str, str, list[int]]]:
        """(lower-case word, part of speech, its synsets' offsets), without the cost of parsing the synsets."""
        for word, offsets in self._lemma_pos_offset_map.items():
            for pos, letter in PARTS_OF_SPEECH.items():
                if letter in offsets:
                    yield word, pos, offsets[letter]

    def pointers(self, synset: Synset) -> Iterator[tuple[str, Synset, str | None, str | None]]:
        """(symbol, target, word, target's word). The words are None if a pointer joins whole synsets."""
        for symbol, targets in synset._pointers.items():
            for pos, offset in sorted(targets):
                yield symbol, self.synset_from_pos_and_offset(pos, offset), None, None
        for (word, symbol), targets in synset._lemma_pointers.items():
            for pos, offset, place in dict.fromkeys(targets):
                target = self.synset_from_pos_and_offset(pos, offset)
                yield symbol, target, word, target.lemma_names()[place]
