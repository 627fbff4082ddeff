"""Brings a store up to date: the work behind `run`, `count` and `train`."""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import msgspec

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.progress import Reporter
from spark_embed.engine.executors import check_access
from spark_embed.engine.session import callers_session
from spark_embed.engine.spark import Cluster
from spark_embed.pipeline import gate, plan
from spark_embed.pipeline.catalog import has_metastore, update_catalog
from spark_embed.pipeline.comparison import compare_versions
from spark_embed.pipeline.inputs import changed_shards, corpus_basis, describe, find_changes
from spark_embed.pipeline.record import RunRecord
from spark_embed.pipeline.request import Request
from spark_embed.steps.corpus import CORPUS_SETTINGS, Changes, make_corpus
from spark_embed.steps.step import Job, values_of
from spark_embed.store.cleaning import no_changes, prune, remove_leftovers
from spark_embed.store.manifest import Artifact, Version
from spark_embed.store.store import Snapshot, latest_manifest, load_version
from spark_embed.store.views import write_views
from spark_embed.store.writer import Writer, create_store, new_run_id
from spark_embed.text.listing import as_list


def update_store(verb: str, inputs: Any, out: Any, given: Mapping[str, Any], spark: Any = None) -> RunRecord:
    record = RunRecord(run=new_run_id(), store=files.absolute(out))
    cluster = Cluster(callers_session(spark, as_list(inputs)), given.get("master"), bool(given.get("verbose")))
    try:
        locations = [record.store, given.get("init_from"), *as_list(inputs)]
        cluster.apply_storage_settings([each for each in locations if isinstance(each, str)])
        _update(verb, as_list(inputs), given, cluster, record)
        return record
    except BaseException as error:
        record.outcome = "held back" if isinstance(error, gate.HeldBack) else "failed"
        record.error = str(error) or type(error).__name__
        raise
    finally:
        record.spark_start_seconds = cluster.start_seconds
        if not given.get("dry_run"):
            record.save()
        cluster.close()


def _update(verb: str, inputs: Sequence[Any], given: Mapping[str, Any], cluster: Cluster, record: RunRecord) -> None:
    root, manifest = record.store, latest_manifest(record.store)[1]
    record.version = manifest.current
    request = Request.of(verb, given, Snapshot(root, load_version(root, manifest, manifest.current)))
    if request.options.dry_run:
        changes = _changes(request, inputs, cluster, record.run)
        record.plan, record.shards, record.outcome = _forecast(request, changes), changed_shards(changes), "planned"
        if record.plan and not request.options.force:
            gate.check_not_rolled_back(root, manifest)
            record.objection = gate.foreseen_objection(changes, request.settings)
        return
    create_store(root)
    with Writer(root, request.options.lease_seconds, record.run) as writer:
        record.save()
        # Another run may have published before we had the lease.
        request = Request.of(verb, given, writer.current)
        remove_leftovers(writer)
        try:
            _Run(request, cluster, writer, record).update(inputs)
        except Exception:
            with contextlib.suppress(OSError, SparkEmbedError):
                remove_leftovers(writer)
            raise


def _changes(request: Request, inputs: Sequence[Any], cluster: Cluster, run: str) -> Changes:
    append = request.options.append or request.verb == "train"
    return find_changes(inputs, request.previous, request.settings, append, cluster, run)


def _forecast(request: Request, changes: Changes) -> dict[str, str]:
    """The steps that may be stale, with reasons. Tokenizing can still show that a touched shard has not changed."""
    settings, artifacts, stale = request.settings, request.previous.version.artifacts, {}
    earlier = artifacts.get("corpus")
    if reason := (earlier and plan.why_stale(earlier, values_of(settings, CORPUS_SETTINGS), ())) or describe(changes):
        stale["corpus"] = reason
    for name in request.steps:
        needs = plan.STEPS[name].needs(settings)
        changed = [need for need in needs if ("corpus" if need == "sources" else need) in stale]
        reason = plan.why_stale(artifacts.get(name), plan.settings_of(name, settings), changed)
        if reason := reason or ("--from-scratch" if request.retrains(name) else None):
            stale[name] = reason
    return stale


class _Run:
    def __init__(self, request: Request, cluster: Cluster, writer: Writer, record: RunRecord) -> None:
        self.request, self.cluster, self.writer, self.record = request, cluster, writer, record
        self.reporter = Reporter(request.options.quiet)
        self.artifacts: dict[str, Artifact] = {}

    @property
    def made(self) -> Snapshot:
        version = Version(settings=self.request.settings, wanted=self.request.wanted, artifacts=dict(self.artifacts))
        return Snapshot(self.writer.root, version)

    def update(self, inputs: Sequence[Any]) -> None:
        request, writer, previous = self.request, self.writer, self.request.previous
        settings, force = request.settings, request.options.force
        changes = _changes(request, inputs, self.cluster, writer.run)
        self.forecast = _forecast(request, changes)
        if self.forecast and not force:
            gate.check_not_rolled_back(writer.root, writer.manifest)
        if request.verb == "count":
            request.check_no_training(self.forecast)
        self.first_inputs = [shard.url for shard in changes.to_read[:1]]
        if "corpus" in self.forecast:
            self._step("corpus", corpus_basis(changes, settings, writer.run), partial(make_corpus, changes=changes))
        else:
            self.artifacts["corpus"] = previous.version.artifacts["corpus"]
        if not force:
            gate.check_removal(previous, self.made)
        for name in request.steps:
            self._step(name, plan.basis_of(name, settings, self.artifacts), plan.STEPS[name].make)
        self.artifacts |= plan.carried_over(previous.version, request.options)
        if self._is_unchanged():
            self.record.outcome = "unchanged"
            writer.commit(unpublished={}, rolled_back=writer.manifest.rolled_back and not force)
            write_views(previous)
        else:
            self._publish()
        # Without a metastore, each new session needs the views again.
        if settings.catalog and (writer.manifest.in_catalog != writer.manifest.current or self.cluster.is_running):
            update_catalog(self.cluster.session, writer)
            if not has_metastore(self.cluster.session, settings.catalog):
                self.reporter.say(f"Spark has no metastore, so the views in {settings.catalog} end with its session.")
        prune(writer, settings)

    def _is_unchanged(self) -> bool:
        before = self.request.previous.version
        artifacts = {name: artifact for name, artifact in before.artifacts.items() if name != "changes"}
        return self.made.version == msgspec.structs.replace(before, artifacts=artifacts)

    def _publish(self) -> None:
        force = self.request.options.force
        if self.writer.manifest.current is None:
            self.artifacts["changes"] = no_changes(self.writer)
        else:
            self.artifacts["changes"] = self._make("changes", {}, compare_versions, "compare with the current version")
        if not force:
            gate.check_not_rolled_back(self.writer.root, self.writer.manifest)
            gate.check_quality(self.request.previous, self.made)
        self.record.version, self.record.outcome = self.writer.publish(self.made.version), "published"

    def _step(self, name: str, basis: dict[str, Any], make: Callable[[Job], Artifact]) -> None:
        retrains, unpublished = self.request.retrains(name), self.writer.manifest.unpublished
        published, finished = self.request.previous.version.artifacts.get(name), unpublished.get(name)
        if published and published.basis == basis and not retrains:
            self.artifacts[name] = published
        elif finished and finished.basis == basis and not (retrains and finished.facts["warm"]):
            self.reporter.say(f"{name}: finished by an earlier run")
            self.artifacts[name] = finished
        else:
            reason = self.record.plan[name] = self.forecast.get(name, "its input changed")
            if len(self.record.plan) == 1:
                probe = f"{self.writer.root}/{self.writer.new_folder('probe')}"
                check_access(self.cluster, self.first_inputs, probe, self.reporter.say)
            artifact = self._make(name, basis, make, reason)
            # A DataFrame that is read again may prove to be the same.
            if name == "corpus" and published and published.facts == artifact.facts:
                artifact = published
            self.artifacts[name] = artifact
            others = {
                key: kept for key, kept in self.writer.manifest.unpublished.items() if key != f"checkpoint/{name}"
            }
            self.writer.commit(unpublished=others | {name: artifact})

    def _make(self, name: str, basis: dict[str, Any], make: Callable[[Job], Artifact], reason: str) -> Artifact:
        began, starting = time.perf_counter(), self.cluster.start_seconds
        with self.reporter.stage(name, reason) as stage:
            options = msgspec.structs.replace(self.request.options, from_scratch=self.request.retrains(name))
            job = Job(name, basis, options, self.made, self.request.previous, self.cluster, self.writer, stage)
            artifact = make(job)
        self.record.step_seconds[name] = time.perf_counter() - began - (self.cluster.start_seconds - starting)
        return artifact
