"""Shows how a run is getting on: bars on a terminal, plain lines in a log."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn


class Stage:
    """The progress of one step."""

    def __init__(self, show: Callable[[float, str], None], note: Callable[[str], None]) -> None:
        self._show, self.note = show, note
        self.begin()

    def begin(self, done: float = 0.0) -> None:
        """Starts the clock for speed and time left, with the share `done` behind it."""
        self._began, self._done_before = time.perf_counter(), done

    def advance(self, done: float, total: float, unit: str, note: str) -> None:
        """The share `done` of `total` units is finished."""
        per_second = (done - self._done_before) / (time.perf_counter() - self._began)
        left = timedelta(seconds=round((1 - done) / per_second)) if per_second else "?"
        self._show(done, f"{note}, {per_second * total / 1e6:,.2f}M {unit}/s, {left} left")


class Reporter:
    def __init__(self, quiet: bool = False) -> None:
        self._quiet = quiet
        self._console = Console(stderr=True, markup=False, highlight=False)
        self._draws = not quiet and sys.stderr.isatty()

    def say(self, message: str) -> None:
        if not self._quiet:
            print(message if self._draws else f"{time.strftime('%H:%M:%S')} {message}", file=sys.stderr, flush=True)

    @contextlib.contextmanager
    def stage(self, name: str, reason: str) -> Iterator[Stage]:
        if not self._draws:
            self.say(f"{name}: started ({reason})")
            yield Stage(
                lambda done, text: self.say(f"{name}: {done:.0%}, {text}"), lambda text: self.say(f"{name}: {text}")
            )
            return
        label, note = TextColumn(f"{name:<16}", markup=False), TextColumn("{task.description}", markup=False)
        columns = SpinnerColumn(finished_text="✓"), label, BarColumn(bar_width=12), TimeElapsedColumn(), note
        with Progress(*columns, console=self._console, refresh_per_second=4) as bars:
            task = bars.add_task("", total=None)
            yield Stage(
                lambda done, text: bars.update(task, total=1.001, completed=done, description=text), bars.console.print
            )
            bars.update(task, total=1, completed=1)
