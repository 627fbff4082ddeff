"""The manual's example in real Airflow. It takes minutes, so it runs only after `scripts/install-servers airflow`."""

import contextlib
import json
import os
import sqlite3
import sys

import pytest

from spark_embed import Store
from spark_embed.engine.session import LOCAL_JVM
from tests.cluster.support import BIN, ROOT, Process, free_ports, is_listening, wait_for
from tests.corpora import topic_lines, write_shards
from tests.test_docs import blocks

AIRFLOW = ROOT / ".tools/airflow/bin"
pytestmark = pytest.mark.skipif(not AIRFLOW.exists(), reason="needs `scripts/install-servers airflow`")

# The first job does its work and is then reported as failed, as when the connection to a cluster is lost.
FLAKY_SUBMIT = """#!/bin/sh
"{real}" --driver-java-options "{java}" --conf spark.ui.enabled=false "$@" || exit
[ -e "$0.failed" ] || {{ touch "$0.failed"; exit 1; }}
"""


def write_dag(folder):
    (example,) = blocks("docs/refresh.md", "python")
    here = {"s3://": f"{folder}/", "/opt/spark_embed": str(ROOT), "minutes=5": "seconds=1"}
    # Without an end, the scheduler would add a run for today.
    here['schedule="30 2 * * *"'] = 'schedule="30 2 * * *", end_date=datetime(2026, 3, 5)'
    for written, local in here.items():
        assert written in example
        example = example.replace(written, local)
    (folder / "dags").mkdir()
    (folder / "dags/embed.py").write_text(f"from datetime import datetime\n{example}")


def environment(folder, port):
    (folder / "bin").mkdir()
    (folder / "bin/spark-submit").write_text(FLAKY_SUBMIT.format(real=BIN / "spark-submit", java=LOCAL_JVM))
    (folder / "bin/spark-submit").chmod(0o755)
    return {name: None for name in os.environ if name.startswith("AIRFLOW")} | {
        "PATH": f"{folder}/bin:{AIRFLOW}:{os.environ['PATH']}",
        "PYSPARK_PYTHON": sys.executable,
        "PYSPARK_DRIVER_PYTHON": sys.executable,
        "AIRFLOW_HOME": folder,
        "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": "local[1]"}),
        "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{port}",
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{port}/execution/",
        "AIRFLOW__CORE__LOAD_EXAMPLES": False,
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": False,
        "AIRFLOW__CORE__PARALLELISM": 2,
    }


def test_a_backfill_with_a_retry_and_an_empty_day(tmp_path):
    for day in (1, 3):
        write_shards(tmp_path / f"corpus/dt=2026-03-0{day}", topic_lines(100, day))
    write_dag(tmp_path)
    (port,) = free_ports(1)
    variables = environment(tmp_path, port)

    def airflow(*arguments):
        return Process([AIRFLOW / "airflow", *arguments], tmp_path / f"{arguments[0]}.log", **variables)

    def query(sql):
        with contextlib.closing(sqlite3.connect(tmp_path / "airflow.db", timeout=60)) as database:
            return database.execute(sql).fetchall()

    airflow("db", "migrate").finish()
    airflow("dags", "reserialize").finish()
    airflow("backfill", "create", "--dag-id=embed", "--from-date=2026-03-02", "--to-date=2026-03-05").finish()
    with airflow("api-server", "--host=127.0.0.1", f"--port={port}", "--apps=execution") as server:
        wait_for(lambda: is_listening(port), server)
        with airflow("scheduler", "--skip-serve-logs") as scheduler:
            ended = "SELECT 1 FROM dag_run WHERE state IN ('success', 'failed') LIMIT 1 OFFSET {}"
            for run in range(3):
                wait_for(lambda: query(ended.format(run)), scheduler)  # noqa: B023

    assert query("SELECT try_number FROM task_instance WHERE state = 'success' ORDER BY run_id") == [(2,), (1,), (1,)]
    outcomes = [json.loads(path.read_text())["outcome"] for path in (tmp_path / "models/embed/runs").iterdir()]
    assert sorted(outcomes) == ["published"] * 2 + ["unchanged"] * 2
    assert Store(tmp_path / "models/embed").corpus.tokens == 2 * 100 * 12
