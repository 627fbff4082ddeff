"""Scores side by side, as the commands and the report show them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from spark_embed.vectors.evaluation import Score, quality


class ScoreTable(NamedTuple):
    header: list[str]
    rows: list[list[object]]
    note: str  # empty if all cover the same


def score_table(scores: Mapping[str, Sequence[Score]], with_sections: bool = False) -> ScoreTable:
    """A column for each name, a row for each set, and a last row of means. The scores come from `compare_on`."""
    rows = []
    for of_set in zip(*scores.values(), strict=True):
        rows.append(_row(of_set))
        if with_sections:
            rows += [_row(of_section, "  ") for of_section in zip(*(score.sections for score in of_set), strict=True)]
    rows.append(["quality", "mean", *map(quality, scores.values()), ""])
    return ScoreTable(["set", "measure", *scores, "covered"], rows, _coverage_note(scores))


def _row(side_by_side: Sequence[Score], indent: str = "") -> list[object]:
    first = side_by_side[0]
    values = (score.value for score in side_by_side)
    return [indent + first.name, first.measure, *values, f"{first.covered:,} of {first.total:,}"]


def _coverage_note(scores: Mapping[str, Sequence[Score]]) -> str:
    if all(score.covered == score.covered_alone for found in scores.values() for score in found):
        return ""
    alone = "; ".join(f"{name} {sum(score.covered_alone for score in found):,}" for name, found in scores.items())
    return f"Only the pairs and questions that all cover are scored. Covered by each alone: {alone}."
