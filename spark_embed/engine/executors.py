"""What an executor can reach and hold, checked before the work that needs it."""

import contextlib
import re
import resource
import threading
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import psutil
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.engine.operations import Engine
lazy from spark_embed.kernels.streams import tally

MEGABYTE = 1 << 20
# A Python worker with NumPy, Arrow and compiled kernels, before it holds any data.
IDLE_WORKER_BYTES = 250 * MEGABYTE
FEWEST_WORKER_BYTES = 16 * MEGABYTE
USABLE_FRACTION = 0.75  # the rest is for what passes through a worker, and for other processes
ADVISED_ROOM = 1024 * MEGABYTE
ALLOCATOR_RESERVE = 1024 * MEGABYTE  # of address space, which Arrow takes as soon as the limit allows it
OVERHEAD, ADDRESS_SPACE = "spark.executor.memoryOverhead", "spark.executor.pyspark.memory"
PATIENCE_SECONDS = 30
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def check_access(engine: Engine, inputs: Sequence[str], folder: str, say: Callable[[str], None]) -> None:
    """Has an executor read the input, and swap files with the driver through the store."""
    if engine.local_slots and all(map(files.is_local, [*inputs, folder])):
        return
    cores = int(engine.conf.get("spark.executor.cores", 0))
    if not engine.local_slots and cores > engine.task_cores:
        say(f"a worker gets {engine.task_cores} of an executor's {cores} cores; add --conf spark.task.cpus={cores}")
    files.write(f"{folder}/from-driver", b"")
    # With Spark's log off, nothing else would say why the job stands still.
    waiting = "no executor has answered yet; check that the cluster has the cores and memory that one asks for"
    reminder = threading.Timer(PATIENCE_SECONDS, say, [waiting])
    reminder.start()
    try:
        reply = engine.once(_probe, inputs, folder)
    finally:
        reminder.cancel()
    if not files.exists(reply):
        raise SparkEmbedError(
            f"the driver does not see what executors write to {folder}; put the store on shared storage"
        )
    files.remove(folder)


def _probe(inputs: Sequence[str], folder: str) -> str:
    remedy = "use storage that every executor shares, and give them its credentials"
    try:
        for url in [*inputs, f"{folder}/from-driver"]:
            with files.reading(url, read_ahead=False) as file:
                file.read(1)
        url = f"{folder}/from-executor-{uuid.uuid4().hex}"
        files.write(url, b"")
    except OSError as error:
        raise SparkEmbedError(f"an executor cannot use {url} ({error}); {remedy}") from error
    return url


def worker_bytes(engine: Engine, megabytes: int | None, workers: int) -> int:
    """The bytes of model that one of these workers may hold: those of --worker-memory, or what its executor has."""
    if megabytes:
        return megabytes * MEGABYTE
    conf = engine.conf
    slots = engine.local_slots or int(conf.get("spark.executor.cores", engine.task_cores)) // engine.task_cores
    at_once = max(1, min(workers, slots))
    free, address_room, address_limit = _memory() if engine.local_slots else engine.once(_memory)
    # The room for one worker, by the setting that limits it, with that setting's value and how many workers share it.
    rooms = [(free // at_once, "", 0, 1)]
    if address_limit:  # Spark divides it between an executor's cores
        limit = _bytes(conf.get(ADDRESS_SPACE, "0"))
        rooms.append((address_room, ADDRESS_SPACE, limit, max(1, limit // address_limit)))
    if conf.get("spark.master", "").startswith(("yarn", "k8s")):
        overhead = _overhead_bytes(conf)
        rooms.append(((overhead + _bytes(conf.get(ADDRESS_SPACE, "0"))) // at_once, OVERHEAD, overhead, at_once))
    room, setting, value, sharers = min(rooms)
    if (usable := int(USABLE_FRACTION * (room - IDLE_WORKER_BYTES))) < FEWEST_WORKER_BYTES:
        needed = (IDLE_WORKER_BYTES + FEWEST_WORKER_BYTES / USABLE_FRACTION) / MEGABYTE
        wanted = ADVISED_ROOM + ALLOCATOR_RESERVE * (setting == ADDRESS_SPACE)
        advised = (value + sharers * (wanted - room)) // MEGABYTE
        remedy = f"add --conf {setting}={advised}m, or more" if setting else "use a machine with more free memory"
        raise SparkEmbedError(
            f"a worker needs {needed:,.0f} MB, {at_once} at once, and each has room for {room // MEGABYTE:,}; {remedy}"
        )
    return usable


def _memory() -> tuple[int, int, int]:
    """Free memory; then this process's unused address space and its limit, which is 0 if there is none."""
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    limit = 0 if limit == resource.RLIM_INFINITY else limit
    if limit:
        _load_libraries()
    free = psutil.virtual_memory().available  # of the host, also in a container
    with contextlib.suppress(OSError, ValueError):
        free = min(free, int(CONTAINER_LIMIT.read_text()))
    return free, limit - psutil.Process().memory_info().vms, limit


def _load_libraries() -> None:
    """A Python worker that has run no task yet has not taken the address space that Arrow and the kernels need."""
    pq.write_table(pa.table({"id": pa.nulls(1, pa.int32())}), pa.BufferOutputStream())
    tally(np.zeros(1, np.int32), 1)


def _overhead_bytes(conf: dict[str, str]) -> int:
    """What YARN or Kubernetes leave to Python beside the executor's heap."""
    factor = float(
        conf.get("spark.executor.memoryOverheadFactor", 0.4 if conf["spark.master"].startswith("k8s") else 0.1)
    )
    usual = max(384 * MEGABYTE, int(factor * _bytes(conf.get("spark.executor.memory", "1g"))))
    return _bytes(conf.get(OVERHEAD, "0")) or usual


def _bytes(size: str) -> int:
    number, unit = re.findall(r"(\d+)\s*([bkmgtp]?)", size.lower())[0]
    return int(number) << 10 * "bkmgtp".index(unit or "m")
