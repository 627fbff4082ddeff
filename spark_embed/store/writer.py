"""Changes a store, one run at a time.

Every change creates the next numbered manifest, which only one run can do. Taking the lease is such a change, so a
run that has lost its lease finds its next number taken, however long it was frozen.
"""

import contextlib
import os
import re
import socket
import threading
import time
import uuid
from datetime import UTC, datetime
from typing import Any, Self

import msgspec
import psutil

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.store.artifacts import Artifact, CorpusArtifact
from spark_embed.store.manifest import Lease, Published, Version, save
from spark_embed.store.store import Snapshot, latest_manifest, load_version, manifest_numbers, manifest_url
from spark_embed.store.views import write_views

# A reader lists the manifests and then opens the last, so the last few must stay.
KEPT_MANIFESTS = 20
# Even deleting begins with a new manifest. On a full disk, this file makes room for it.
RESERVE, RESERVE_BYTES = "_reserve", 1 << 20
_RUN_ID = r"\d{8}T\d{9}-[0-9a-f]{6}"
_VERSION_FILE = re.compile(rf"({_RUN_ID})(?:-\d+)?-version-(\d+)-")


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}"[:-3] + f"-{uuid.uuid4().hex[:6]}"


def is_own_name(name: str) -> bool:
    """Whether a run wrote this entry of `data`, `segments`, `runs` or `heartbeats`."""
    return bool(re.fullmatch(rf"{_RUN_ID}[\w-]*(\.json|\.tokens|\.counts)?", name))


def is_temporary_name(name: str) -> bool:
    return bool(re.fullmatch(rf"{re.escape(files.TEMPORARY_PREFIX)}[0-9a-f]{{32}}", name))


def create_store(root: str) -> None:
    """Makes `root` a store, unless it is one. Refuses a folder that holds anything else."""
    held = [name for name in files.names(root) if not name.startswith(files.TEMPORARY_PREFIX)]
    if files.STORE_MARKER in held:
        files.check_can_hold_store(root)  # it may have been moved here
        return
    fs, path = files.locate(root)
    if held or fs.isfile(path):
        raise SparkEmbedError(f"{root} exists and is not a store; give --out a new or empty folder")
    files.check_can_hold_store(root)
    files.write(f"{root}/{files.STORE_MARKER}", b"This folder is a spark_embed store.\n")


def _pid_namespace() -> str:
    """Two containers may share a host's name, but not each other's process ids."""
    with contextlib.suppress(OSError):
        return os.readlink("/proc/self/ns/pid")
    return ""


class Writer:
    """Holds a store's lease while its `with` block runs."""

    def __init__(self, root: str, lease_seconds: float = 120.0, run: str | None = None) -> None:
        self.root = root
        self.run = run or new_run_id()
        self._lease = Lease(
            run=self.run,
            host=socket.gethostname(),
            pid=os.getpid(),
            process_started=psutil.Process().create_time(),
            seconds=lease_seconds,
            namespace=_pid_namespace(),
        )
        self.attempt = 1  # a run that repairs a store may make a step twice
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._keep_beating, daemon=True)

    def __enter__(self) -> Self:
        create_store(self.root)
        self._number, self.manifest = latest_manifest(self.root)
        self._check_complete()
        holder = self.manifest.lease
        if holder and self._is_alive(holder):
            raise SparkEmbedError(
                f"another run is writing {self.root} (process {holder.pid} on {holder.host}); wait for it, "
                f"or if it is frozen, for its lease of {holder.seconds:g} seconds"
            )
        if holder and (latest := latest_manifest(self.root))[1].lease is None:  # it has ended while we watched
            self._number, self.manifest = latest
        self._use_reserve()
        self._beat()
        # Checkpoints are not flushed, so those from before a reboot may be incomplete.
        rebooted = holder and holder.host == self._lease.host and holder.process_started < psutil.boot_time() - 2
        self.commit(lease=self._lease, unpublished={} if rebooted else self.manifest.unpublished)
        self._heart.start()
        return self

    def __exit__(self, *failure: object) -> None:
        self._released.set()
        self._heart.join()
        # On a full disk the commit fails; a lease without a heartbeat is free all the same.
        with contextlib.suppress(OSError, SparkEmbedError):
            files.remove(self._heartbeat(self.run))
            self.commit(lease=None)
            if files.is_local(self.root) and not files.exists(f"{self.root}/{RESERVE}"):
                files.write(f"{self.root}/{RESERVE}", os.urandom(RESERVE_BYTES))  # which no disk can compress

    @property
    def current(self) -> Snapshot:
        return Snapshot(self.root, load_version(self.root, self.manifest, self.manifest.current))

    def new_folder(self, name: str) -> str:
        """A place for this run's files, relative to the store."""
        return f"data/{self.run}{f'-{self.attempt}' * (self.attempt > 1)}-{name.replace('/', '-')}"

    def commit(self, **changes: Any) -> None:
        manifest = msgspec.structs.replace(self.manifest, **changes)
        try:
            save(manifest_url(self.root, self._number + 1), manifest, exclusive=True)
            self._number += 1
        except FileExistsError:
            pass
        # Also catches a number that was free only because old manifests are deleted.
        self.check_lease()
        self.manifest = manifest

    def check_lease(self) -> None:
        if manifest_numbers(self.root)[-1] != self._number:
            raise SparkEmbedError(f"another run has taken over {self.root}; this one stops and changes nothing")

    def remember(self, name: str, artifact: Artifact) -> None:
        """Keeps a finished step or a checkpoint for a later run, should this one not publish."""
        self.commit(unpublished={**self.manifest.unpublished, name: artifact})
        if self._number % KEPT_MANIFESTS == 0:  # every commit lists them
            self.remove_old_manifests()

    def publish(self, version: Version, ends_run: bool = True) -> int:
        """Only the end of a run lifts a rollback, and clears what earlier runs left unpublished."""
        number = self.manifest.last_number + 1
        self._flush(version)
        published = Published(
            number=number,
            created=datetime.now(UTC),
            file=self.save_version(number, version),
            previous=self.manifest.current,
        )
        others = {name: each for name, each in self.manifest.unpublished.items() if version.artifacts.get(name) != each}
        cleared = {"rolled_back": False, "unpublished": {}} if ends_run else {"unpublished": others}
        self.make_current(number, published, last_number=number, **cleared)
        return number

    def leave_unchanged(self, lifts_rollback: bool) -> None:
        self.commit(unpublished={}, rolled_back=self.manifest.rolled_back and not lifts_rollback)
        write_views(self.current)  # the store may have moved

    def make_current(self, number: int, *added: Published, **changes: Any) -> None:
        versions = tuple(
            msgspec.structs.replace(each, replaced=datetime.now(UTC)) if each.number == self.manifest.current else each
            for each in self.manifest.versions
        )
        self.commit(versions=versions + added, current=number, **changes)
        write_views(self.current)

    def save_version(self, number: int, version: Version) -> str:
        file = self.new_folder(f"version-{number}-{self._number}.json")
        save(f"{self.root}/{file}", version)
        files.flush(f"{self.root}/{file}")
        return file

    def _flush(self, version: Version) -> None:
        """Puts a version's new files on the disk before a manifest names them."""
        before = self.current.version.artifacts
        for name, artifact in version.artifacts.items():
            if before.get(name) != artifact:
                for folder in (artifact.folder, *artifact.holds, *["segments"] * isinstance(artifact, CorpusArtifact)):
                    files.flush(f"{self.root}/{folder}")

    def remove_old_manifests(self) -> None:
        self.check_lease()
        for number in manifest_numbers(self.root):
            if number <= self._number - KEPT_MANIFESTS:
                files.remove(manifest_url(self.root, number))

    def _check_complete(self) -> None:
        """To a copy that lacks the last manifests, the newest versions would look like leftovers, to be deleted."""
        names = [name for name in files.names(f"{self.root}/data") if is_own_name(name)]
        is_behind = not self._number and any(map(is_own_name, [*names, *files.names(f"{self.root}/segments")]))
        for run, number in (found.groups() for found in map(_VERSION_FILE.match, names) if found):
            ahead = int(number) - self.manifest.last_number
            # A run that was killed as it published leaves the next version's file too.
            is_behind = is_behind or ahead > 1 or (ahead == 1 and self._has_published(run))
        if is_behind and manifest_numbers(self.root)[-1:] in ([], [self._number]):  # unless a rival has just moved on
            raise SparkEmbedError(
                f"{self.root} holds tables that its manifests do not know, as an incomplete copy does; "
                "copy its folder `manifests` again, or give --out a new folder"
            )

    def _has_published(self, run: str) -> bool:
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(files.read(f"{self.root}/runs/{run}.json")).get("outcome") == "published"
        return False

    def _use_reserve(self) -> None:
        if files.is_local(self.root) and psutil.disk_usage(self.root).free < RESERVE_BYTES:
            files.remove(f"{self.root}/{RESERVE}")

    def _heartbeat(self, run: str) -> str:
        return f"{self.root}/heartbeats/{run}"

    def _beat(self) -> None:
        files.write(self._heartbeat(self.run), str(time.time()).encode())

    def _keep_beating(self) -> None:
        while not self._released.wait(self._lease.seconds / 4):
            with contextlib.suppress(OSError):  # the next beat may get through
                self._beat()

    def _is_alive(self, lease: Lease) -> bool:
        """A run that we cannot see is watched until it beats again or its lease ends, as a restarted driver needs."""
        beat = self._last_beat(lease)
        if (lease.host, lease.namespace or self._lease.namespace) == (self._lease.host, self._lease.namespace):
            return _is_running(lease) and time.time() < beat + lease.seconds
        # Its clock may be ahead of ours.
        end = min(beat, time.time()) + lease.seconds
        while (left := end - time.time()) > 0:
            time.sleep(min(left, 1))
            if (latest := self._last_beat(lease)) != beat:
                return bool(latest)
        return False

    def _last_beat(self, lease: Lease) -> float:
        try:
            return float(bytes(files.read(self._heartbeat(lease.run))))
        except FileNotFoundError, ValueError:
            return 0


def _is_running(lease: Lease) -> bool:
    try:
        process = psutil.Process(lease.pid)
        return process.status() != psutil.STATUS_ZOMBIE and abs(process.create_time() - lease.process_started) <= 2
    except psutil.NoSuchProcess:
        return False
