"""An open shard, as every format gets it: decompressed, and on request decoded and cut at line ends."""

import contextlib
import io
import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import IO, Any

import numpy as np
from xopen import xopen

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.text.decoding import codec_name, marked_codec, unless_utf8, utf8_blocks
from spark_embed.text.formats.carried import Carried

BLOCK_BYTES = 2 << 20
MAX_RECORD_BYTES = 256 << 20

_CONTROL_BYTES = bytes([*range(9), *range(14, 27)])
_ZSTD_SKIPPABLE_FRAME = b"\x50\x2a\x4d\x18"  # pzstd starts with one, and xopen does not know it


class Problems:
    """What becomes of broken records: the first stops the run, or all are noted."""

    def __init__(self, where: str, settings: Settings, unit: str) -> None:
        self.where, self.settings, self.unit = where, settings, unit
        self._skipped: list[tuple[int, str]] = []

    def broken(self, place: int, reason: str, remedy: str = "mend it") -> None:
        if not self.settings.skip_bad_records:
            raise self.error(place, f"{reason}; {remedy}, or pass --skip-bad-records")
        self._skipped.append((place, reason))

    def undecodable(self, place: int) -> None:
        reason = f"bytes that are not valid {self.settings.encoding or 'UTF-8'}"
        self.broken(place, reason, "convert the file to UTF-8, or name the encoding of all the files with --encoding")

    def check_size(self, place: int, size: int) -> None:
        if size > MAX_RECORD_BYTES:
            limit = f"{MAX_RECORD_BYTES >> 20} MiB"
            raise self.error(place, f"a record is over the limit of {limit}; split it, or --exclude the file")

    def error(self, place: int, message: str) -> SparkEmbedError:
        return SparkEmbedError(f"{self.where}, {self.unit} {place}: {message}")

    def take(self) -> list[tuple[int, str]]:
        """The records skipped since the last call."""
        skipped, self._skipped = self._skipped, []
        return sorted(skipped)


class Source:
    """A shard's content. It can be gone through once, by `raw_blocks`, `blocks` or `line_blocks`."""

    def __init__(self, url: str, settings: Settings, file: IO[bytes], stream: IO[bytes], is_compressed: bool) -> None:
        self.url, self.settings, self.file, self.is_compressed = url, settings, file, is_compressed
        self._stream = stream
        self.first_bytes = self._read()
        # Of the piece to read. `first_bytes` and `head` are the file's, whatever the piece.
        self.span: range | None = None
        self.first_place = 1
        self.carried: Carried | None = None

    @property
    def is_plain_utf8(self) -> bool:
        codec = marked_codec(self.first_bytes) or codec_name(self.settings.encoding)
        return codec.startswith("utf-8") and not self.is_compressed

    @property
    def is_all_in_head(self) -> bool:
        return len(self.first_bytes) < BLOCK_BYTES

    def problems(self, unit: str = "line") -> Problems:
        return Problems(self.url, self.settings, unit)

    def raw_blocks(self) -> Iterator[bytes]:
        if self.span is None:
            return itertools.chain([self.first_bytes], iter(self._read, b""))
        self.file.seek(self.span.start)
        stop = self.span.stop
        return (self.file.read(min(BLOCK_BYTES, stop - start)) for start in self.span[::BLOCK_BYTES])

    @cached_property
    def head(self) -> bytes:
        """The first block as UTF-8, to tell the layout by. A binary file is refused here."""
        head = next(utf8_blocks([self.first_bytes], self.settings.encoding), b"")
        sample = head[:8192]
        controls = len(sample) - len(sample.translate(None, _CONTROL_BYTES)) if b"\0" in sample else 0
        if controls > max(1, len(sample) // 100) or sample.startswith(b"%PDF-"):
            raise SparkEmbedError(
                f"{self.url} is a binary file, not text; convert it to text or Parquet, or --exclude it if it holds "
                "none (for UTF-16 without a byte-order mark, pass --encoding utf-16-le)"
            )
        return head

    def blocks(self) -> Iterator[bytes]:
        """UTF-8 with LF line ends, not yet checked, cut anywhere."""
        self.head  # noqa: B018 (refuses a binary file)
        blocks, codec = self.raw_blocks(), codec_name(self.settings.encoding)
        if codec != "utf-8" and not marked_codec(self.first_bytes):
            blocks = unless_utf8(blocks, self.url, codec)
        return utf8_blocks(blocks, self.settings.encoding)

    def line_blocks(self) -> Iterator[tuple[int, bytes]]:
        """Blocks of whole lines, each line ending in LF, with the number of their first line."""
        line, begun, problems = self.first_place, bytearray(), self.problems()
        for block in self.blocks():
            end = block.rfind(b"\n") + 1
            problems.check_size(line, len(begun) + (block.find(b"\n") if end else len(block)))
            if end:
                whole, begun = b"".join((begun, memoryview(block)[:end])), bytearray()
                yield line, whole
                line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            begun += memoryview(block)[end:]
        if begun:
            whole, begun = b"".join((begun, b"\n")), bytearray()
            yield line, whole

    def _read(self) -> bytes:
        try:
            block = self._stream.read(BLOCK_BYTES)
        except Exception as error:
            # Each decompressor has an error class of its own; only the file system's errors are OSError with errno.
            is_damage = not getattr(error, "errno", None) and not isinstance(error, MemoryError)
            if not (self.is_compressed and is_damage):
                raise
            raise SparkEmbedError(
                f"{self.url} is cut short or damaged near byte {self.file.tell():,} ({error}); "
                "copy it again, or leave it out with --exclude"
            ) from error
        return block


class _Nameless(io.RawIOBase):
    """A file without its name, so that xopen goes by content: `x.parquet.gz` is often plain Parquet."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._file.readinto(buffer)  # type: ignore[attr-defined]


@contextlib.contextmanager
def opened(url: str, settings: Settings) -> Iterator[Source]:
    try:
        with files.reading(url) as file, io.BufferedReader(_Nameless(file)) as packed:
            compression = "zst" if packed.peek(4).startswith(_ZSTD_SKIPPABLE_FRAME) else None
            with xopen(packed, "rb", threads=0, format=compression) as stream:
                yield Source(url, settings, file, stream, is_compressed=stream is not packed)
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        # Other errors may pass, and are left for Spark to retry.
        raise SparkEmbedError(f"cannot read {url}: {error.strerror or error}; check the file, and run again") from error
