"""The one way to a new version: make what is stale, pass the gate, publish, then tend the catalog and old versions."""

import contextlib
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import msgspec

from spark_embed.base.errors import DamageError, SparkEmbedError
from spark_embed.base.progress import Reporter
from spark_embed.base.settings import RunOptions
from spark_embed.engine.executors import check_access
from spark_embed.engine.operations import Engine
from spark_embed.pipeline import gate, staleness
from spark_embed.pipeline.catalog import is_behind, update_catalog
from spark_embed.pipeline.record import RunRecord
from spark_embed.pipeline.repair import Damage
from spark_embed.steps.step import Job, Step
from spark_embed.store.artifacts import AnyArtifact, CorpusArtifact, Recipe, VectorsArtifact
from spark_embed.store.cleaning import no_changes, prune, remove_leftovers
from spark_embed.store.inventory import inventory_of
from spark_embed.store.manifest import Version, fingerprint
from spark_embed.store.store import Snapshot
from spark_embed.store.writer import Writer, new_run_id
lazy from spark_embed.steps.changes import compare_versions
lazy from spark_embed.steps.corpus import InputDiff

type _Diff = InputDiff | None  # a dataclass would look the name up, and so import Numba


@dataclass(frozen=True)
class Plan:
    version: Version  # what is to be published, with only the artifacts that no step makes
    steps: Mapping[str, Step]
    # Of a run. Only a run lifts a rollback, and ends what earlier runs left unfinished.
    diff: _Diff = None


# From the current version, with its damaged artifacts still in it.
Planner = Callable[[Snapshot, Damage], Plan]


class Publisher:
    """Leaves a record of whatever happens in its `with` block, and then closes the engine."""

    def __init__(self, root: str, engine: Engine, is_dry: bool = False) -> None:
        self.engine, self.record, self._is_dry = engine, RunRecord(run=new_run_id(), store=root), is_dry

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error:
            self.record.fail(error, "held back" if isinstance(error, gate.HeldBack) else "failed")
        self.record.spark_start_seconds = self.engine.start_seconds
        if not self._is_dry:
            self.record.save()
        self.engine.close()

    def publish(self, planner: Planner, options: RunOptions) -> int:
        """Returns the number of the version that is then current."""
        self.engine.task_bytes = options.task_memory << 20
        with Writer(self.record.store, options.lease_seconds, self.record.run) as writer:
            self.record.save()
            remove_leftovers(writer)
            try:
                _Publication(writer, self.engine, options, self.record).carry_out(planner)
            except Exception:
                with contextlib.suppress(OSError, SparkEmbedError):
                    remove_leftovers(writer)
                raise
            return writer.manifest.current or 0


class _Publication:
    def __init__(self, writer: Writer, engine: Engine, options: RunOptions, record: RunRecord) -> None:
        self.writer, self.engine, self.options, self.record = writer, engine, options, record
        self.reporter, self.damage = Reporter(options.quiet), Damage(writer.root)

    def carry_out(self, planner: Planner) -> None:
        writer, current = self.writer, self.writer.current
        self.damage.look_over(current, writer.manifest.unpublished.values())
        if self.options.verify:
            self.damage.read_through(current, self.engine)
        made = self._make_or_repair(planner, current)
        is_run, force = self.plan.diff is not None, self.options.force
        if made == current.version:
            self.record.outcome = "unchanged"
            writer.leave_unchanged(lifts_rollback=force)
        else:
            if is_run and not force:
                gate.check_not_rolled_back(writer.root, writer.manifest)
            if not force:
                gate.check_quality(self.previous, self.made, self.plan.steps)
            writer.publish(made, ends_run=is_run)
            self.record.outcome = "published"
        self.record.describe(writer.current, writer.manifest.current)
        # Without a metastore, each new session needs the views again. Only a run starts Spark for them.
        if self.engine.is_running or (is_run and is_behind(writer)):
            update_catalog(self.engine, writer, self.reporter.say)
        prune(writer, made.settings)

    def _make_or_repair(self, planner: Planner, current: Snapshot) -> Version:
        while True:
            self.plan, self.previous = planner(current, self.damage), self.damage.without_damage(current)
            try:
                return self._make_version()
            except DamageError as error:
                # What this run has just written will be no better a second time.
                if self.writer.run in error.url or not self.damage.add(error.url):
                    raise
                self.reporter.say(f"{error.url} is damaged; making it again")
                self.writer.attempt += 1

    @property
    def made(self) -> Snapshot:
        carried = self.plan.version.artifacts  # trained models come first, since the first is the default
        artifacts = self.artifacts | carried if self.plan.diff else carried | self.artifacts
        return Snapshot(self.writer.root, msgspec.structs.replace(self.plan.version, artifacts=artifacts))

    def _make_version(self) -> Version:
        plan, writer, before = self.plan, self.writer, self.previous.version
        self.artifacts: dict[str, AnyArtifact] = {}
        self.forecast = staleness.forecast(plan.steps, self.previous)
        if plan.diff and not self.options.force:
            gate.check_input(plan.diff, writer.root, writer.manifest, bool(self.forecast))
        if self.damage.paths:
            unpublished = writer.manifest.unpublished.items()
            # An unpublished corpus may hold a damaged segment, which lies outside its folder.
            writer.commit(
                unpublished={key: each for key, each in unpublished if key != "corpus" and not self.damage.spoils(each)}
            )
        for name, step in plan.steps.items():
            artifact = self.artifacts[name] = self._current(name, step)
            if isinstance(artifact, CorpusArtifact) and not self.options.force:
                gate.check_removal(
                    writer.current.corpus, artifact, step.settings, knew_shards=bool(self.previous.corpus)
                )
        if "changes" in before.artifacts:
            self.artifacts["changes"] = before.artifacts["changes"]
        if not before.artifacts:
            self.artifacts["changes"] = no_changes(writer)
        elif self.made.version != before or self.damage.paths:
            step = Step(compare_versions, plan.version.settings)
            self.artifacts["changes"] = self._make("changes", step, Recipe(), "compare with the current version")
        return self.made.version

    def _current(self, name: str, step: Step) -> AnyArtifact:
        """The step's result: the published one, the one that an earlier run left, or a new one."""
        recipe, unpublished = staleness.recipe_of(step, self.made), self.writer.manifest.unpublished
        if (published := self.previous.version.artifacts.get(name)) and staleness.is_fresh(published, step, recipe):
            return published
        if name in unpublished and staleness.is_finished(unpublished[name], step, recipe):
            self.reporter.say(f"{name}: finished by an earlier run")
            return unpublished[name]
        if step.trains and not self.options.force:
            gate.check_contexts(step, self.made)
        reason = self.record.plan[name] = self.forecast.get(name, "its input changed")
        if len(self.record.plan) == 1:
            shards = [shard.url for shard in self.plan.diff.to_read[:1] if not shard.table] if self.plan.diff else []
            check_access(
                self.engine, shards, f"{self.writer.root}/{self.writer.new_folder('probe')}", self.reporter.say
            )
        artifact = self._make(name, step, recipe, reason)
        others = {key: each for key, each in self.writer.manifest.unpublished.items() if key != f"checkpoint/{name}"}
        self.writer.commit(unpublished=others | {name: artifact})
        return artifact

    def _make(self, name: str, step: Step, recipe: Recipe, reason: str) -> AnyArtifact:
        began, starting = time.perf_counter(), self.engine.start_seconds
        with self.reporter.stage(name, reason) as stage:
            job = Job(name, step, recipe, self.options, self.made, self.previous, self.engine, self.writer, stage)
            artifact = step.make(job)
        if artifact is not self.previous.version.artifacts.get(name):
            artifact = _completed(job, job.stamped(artifact))
        self.record.step_seconds[name] = time.perf_counter() - began - (self.engine.start_seconds - starting)
        return artifact


def _completed(job: Job, artifact: AnyArtifact) -> AnyArtifact:
    # Training again gives other vectors from the same recipe.
    made_of = (
        artifact.folder if isinstance(artifact, VectorsArtifact) else [job.step.values(job.settings), job.recipe.inputs]
    )
    inventory = inventory_of(f"{job.root}/{artifact.folder}")
    return msgspec.structs.replace(artifact, identity=artifact.identity or fingerprint(made_of), inventory=inventory)
