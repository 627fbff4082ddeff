import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spark_embed import SparkEmbedError, Store
from spark_embed.base.settings import Settings
from spark_embed.store.cleaning import remove_leftovers
from spark_embed.store.manifest import Version
from spark_embed.store.writer import KEPT_MANIFESTS, Writer


def version(dim):
    return Version(settings=Settings(dim=dim))


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for taken in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(SparkEmbedError, match="is not a store"), Writer(str(taken)):
            pass
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("notes.txt", "mine")]


def test_of_many_writers_at_once_one_gets_the_lease(tmp_path):
    def enter(_):
        try:
            return Writer(str(tmp_path)).__enter__()
        except SparkEmbedError as error:
            assert "another run" in str(error)

    with ThreadPoolExecutor(8) as pool:
        (winner,) = filter(None, pool.map(enter, range(8)))
    winner.publish(version(3))
    winner.__exit__()
    assert Store(tmp_path).settings.dim == 3


def test_heartbeats_keep_a_lease(tmp_path):
    with Writer(str(tmp_path), lease_seconds=1):
        time.sleep(1.5)
        with pytest.raises(SparkEmbedError, match="another run is writing"), Writer(str(tmp_path)):
            pass


def test_a_run_in_another_pid_namespace_sees_the_lease(tmp_path):
    apart = ["unshare", "--pid", "--fork", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*apart, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot make a PID namespace")
    enter = f"from spark_embed.store.writer import Writer; Writer({str(tmp_path)!r}).__enter__()"
    with Writer(str(tmp_path), lease_seconds=3):
        rival = subprocess.run([*apart, sys.executable, "-c", enter], capture_output=True, text=True)
    assert "another run is writing" in rival.stderr


def test_a_restarted_driver_waits_out_its_predecessors_lease(tmp_path, monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(Writer, "_keep_beating", lambda _: None)
        elsewhere.setattr("socket.gethostname", lambda: "another-node")
        began = time.time()
        Writer(str(tmp_path), lease_seconds=0.5).__enter__()
    with Writer(str(tmp_path)) as successor:
        assert time.time() >= began + 0.5
        successor.publish(version(2))


@pytest.mark.parametrize("later_commits", [0, 2 * KEPT_MANIFESTS])
def test_a_writer_that_lost_its_lease_can_neither_publish_nor_clean(tmp_path, monkeypatch, later_commits):
    with monkeypatch.context() as frozen:
        frozen.setattr(Writer, "_keep_beating", lambda _: None)
        sleeper = Writer(str(tmp_path), lease_seconds=0.01).__enter__()
    time.sleep(0.02)
    with Writer(str(tmp_path)) as successor:
        successor.publish(version(2))
        for _ in range(later_commits):
            successor.commit()
        remove_leftovers(successor)
    for attempt in (lambda: sleeper.publish(version(1)), lambda: remove_leftovers(sleeper)):
        with pytest.raises(SparkEmbedError, match="taken over"):
            attempt()
    sleeper.__exit__()
    assert Store(tmp_path).settings.dim == 2


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    with Writer(str(root := tmp_path_factory.mktemp("store"))) as writer:
        writer.publish(version(2))
    return root, max((root / "manifests").iterdir()), next((root / "data").iterdir())


@given(
    st.booleans(),
    st.integers(0, 2000),
    st.integers(0, 12),
    st.one_of(st.binary(max_size=6), st.sampled_from([b"null", b"-1", b"[" * 9999])),
)
def test_a_damaged_manifest_is_an_error_or_an_answer(published, in_version, at, length, patch):
    path = published[1 + in_version]
    sound = path.read_bytes()
    at %= len(sound)
    path.write_bytes(sound[:at] + patch + sound[at + length :])
    try:
        assert Store(published[0]).settings.dim > 0
    except SparkEmbedError as error:
        assert str(published[0]) in str(error)
    finally:
        path.write_bytes(sound)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    with Writer(str(tmp_path)):
        pass
    (tmp_path / "manifests" / "0000000009.json").write_text(json.dumps({"format": 99, "versions": "other"}))
    with pytest.raises(SparkEmbedError, match=r"store format 99.*upgrade"):
        Store(tmp_path)
