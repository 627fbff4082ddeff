"""SQL views over the tables of a version, with words beside ids."""

from collections.abc import Callable

from spark_embed.base import files
from spark_embed.store.store import Snapshot

VIEWS_FILE = "views.sql"


def sql_name(table: str) -> str:
    """Spark's catalog takes no hyphen in a name."""
    return table.replace("/", "_").replace("-", "_")


def view_queries(snapshot: Snapshot, source: Callable[[str], str], sized: bool = False) -> dict[str, str]:
    """The query of each view by name. `source` turns a folder into what follows FROM in the reader's dialect.

    With `sized`, a vector's type has its length, which DuckDB's array functions need.
    """

    def joined(table: str, columns: str, *joins: tuple[str, str, str]) -> str:
        clauses = "".join(f" JOIN {source(snapshot.path(other))} {alias} ON {on}" for other, alias, on in joins)
        return f"SELECT {columns} FROM {source(snapshot.path(table))} t{clauses}"

    word = ("vocabulary", "w", "w.id = t.word_id")
    dims = {f"vectors/{name}": model.dim for name, model in snapshot.models.items()}
    queries = {}
    for table in snapshot.tables:
        if table.partition("/")[0] in ("cooccurrence", "ppmi"):
            query = joined(table, "t.*, w.word, c.word AS context", word, ("vocabulary", "c", "c.id = t.context_id"))
        elif table == "tfidf":
            query = joined(table, "t.*, w.word", word)
        elif sized and table in dims:
            query = joined(table, f"t.* REPLACE (t.vector::FLOAT[{dims[table]}] AS vector)")
        else:
            query = joined(table, "t.*")
        queries[sql_name(table)] = query
    return queries


def write_views(snapshot: Snapshot) -> None:
    """Writes the file that DuckDB reads to get the views."""

    def source(folder: str) -> str:
        pattern = "".join(f"[{letter}]" if letter in "[*?" else letter for letter in folder).replace("'", "''")
        return f"read_parquet('{pattern}/*.parquet', hive_partitioning = false)"

    statements = [
        f'CREATE OR REPLACE VIEW "{name}" AS {sql};\n'
        for name, sql in view_queries(snapshot, source, sized=True).items()
    ]
    files.write(f"{snapshot.root}/{VIEWS_FILE}", "".join(statements).encode())
