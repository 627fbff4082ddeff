"""The verb `warm-up`: does once what would otherwise slow the first command, or every one."""

import contextlib
import os
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from spark_embed.api import run
from spark_embed.embedding.folders import embed_files
from spark_embed.engine.java import class_archive
from spark_embed.engine.session import start_context
from spark_embed.kernels import jit
from spark_embed.train.methods import METHODS
from spark_embed.vectors.next_item import evaluate_next

# Enough lines for two workers to merge, and enough rare words for counting to outgrow a task of one megabyte.
TEXT = "".join(f"word{line % 7} word{line % 11} word{line % 13} rare{line}\n" for line in range(12_000))
EVENTS = "user,item,time\n" + "".join(f"{event // 9},{event % 13},{event}\n" for event in range(900))


def warm_up_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Run it after installing or upgrading, or as a step in building an image."


def warm_up_command(_: Namespace) -> None:
    archive = class_archive()
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=archive.parent) as folder:
        unfinished = Path(folder, "classes.jsa")
        context = start_context("local[2]", java_options=[f'"-XX:ArchiveClassesAtExit={unfinished}"'])
        _use_every_kernel(Path(folder))
        with contextlib.suppress(OSError):  # the package may be read-only
            jit.keep_with_package()
        print(f"The kernels are compiled; Spark's classes go to {archive}.")
        context.stop()
        java = context._gateway.proc  # type: ignore[union-attr]
        java.communicate()  # it ends with its input, and then writes the archive
        if java.returncode == 0 and unfinished.exists():
            os.replace(unfinished, archive)
        else:
            print("This Java made no archive of them. Commands work all the same, and start a second later.")


def _use_every_kernel(folder: Path) -> None:
    corpus, store = folder / "corpus.txt", folder / "store"
    corpus.write_text(TEXT)
    small: dict[str, Any] = {"dim": 4, "epochs": 1, "sample": 0, "quiet": True}
    run(corpus, store, method=list(METHODS), tables="tfidf", workers=2, task_memory=1, **small)
    embed_files(corpus, store, folder / "embedded")
    (added := folder / "added.txt").write_text("word1 new\n" * 5)
    run(corpus, other := folder / "other", phrases=True, context="document", tables="cooccurrence", **small)
    run(added, other, append=True, force=True, quiet=True)
    (log := folder / "log.csv").write_text(EVENTS)
    run(log, shop := folder / "shop", item_column="item", sequence_column="user", time_column="time", **small)
    evaluate_next(shop, log)
