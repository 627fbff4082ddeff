"""Writes the results into the tables of docs/benchmarks.md, and draws its plot."""

import re

from benchmarks.measure import REPOSITORY

PAGE = REPOSITORY / "docs" / "benchmarks.md"
# The page names the suites of each table: <!-- suites: a b -->, then the table, then <!-- end -->.
SLOT = re.compile(r"(<!-- suites: (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)
MEASURED_WITH = "measured with"


def cell(column, value):
    if isinstance(value, float):
        is_time = column.endswith(" s") or column == "Seconds"
        return f"{value:.{2 if value < 10 else 1}f}" if is_time else f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else value or ""


def table(rows):
    columns = [column for column in rows[0] if column != MEASURED_WITH]
    lines = [columns, ["---"] * len(columns), *([cell(column, row[column]) for column in columns] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def tables(rows):
    """One for each release and processor, whose seconds cannot be compared with another's."""
    groups = {}
    for row in rows:
        groups.setdefault(row[MEASURED_WITH], []).append(row)
    return "\n".join(f"*{setup}:*\n\n{table(own)}" for setup, own in groups.items()) or "Not measured.\n"


def write_page(results):
    def filled(slot):
        return slot[1] + tables([row for suite in slot[2].split() for row in results.get(suite, ())]) + slot[3]

    PAGE.write_text(SLOT.sub(filled, PAGE.read_text()))
    if rows := results.get("workers_big"):
        plot(rows)


def plot(rows):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for row in rows:
        points = [(int(key), value) for key, value in row.items() if key.isdigit() and value is not None]
        axes.plot(*zip(*points, strict=True), "o-", label=row["Method"], markersize=4)
    counts = [int(key) for key in rows[0] if key.isdigit()]
    axes.set(xscale="log", xlabel="workers", ylabel="quality on big", ylim=(0, 0.7), xticks=counts, xticklabels=counts)
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(PAGE.with_name("quality-workers.png"), dpi=110)
