"""Brings a store up to date: the work behind `run`, `count` and `train`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from spark_embed.base import files
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import overridden
from spark_embed.engine.spark import engine_for
from spark_embed.pipeline import gate
from spark_embed.pipeline.inputs import compare_input
from spark_embed.pipeline.publisher import Plan, Publisher
from spark_embed.pipeline.record import RunRecord
from spark_embed.pipeline.repair import Damage
from spark_embed.pipeline.request import Request
from spark_embed.pipeline.staleness import forecast
from spark_embed.steps.corpus import corpus_step
from spark_embed.store.store import Snapshot, latest_manifest, load_version
from spark_embed.text.listing import as_list


def update_store(verb: str, inputs: Any, out: Any, given: Mapping[str, Any], spark: Any = None) -> RunRecord:
    """`given` is from `with_config`."""
    root, inputs = files.absolute(out), as_list(inputs)
    engine = engine_for(spark, inputs, given.get("master"), bool(given.get("verbose")))
    with Publisher(root, engine, is_dry=bool(given.get("dry_run"))) as publisher:
        starts = [each.get("init_from") for each in (given, *given["models"].values())]
        engine.apply_storage_settings([each for each in (root, *starts, *inputs) if isinstance(each, str)])
        record, manifest = publisher.record, latest_manifest(root)[1]
        record.version, current = manifest.current, Snapshot(root, load_version(root, manifest, manifest.current))
        # Mistakes are found before a store is made. The plan waits for the lease: a rival may publish until then.
        options, planner = Request.of(verb, given, current).options, partial(_plan, verb, inputs, given, publisher)
        if not options.dry_run:
            publisher.publish(planner, options)
            return record
        (damage := Damage(root)).look_over(current)
        plan = planner(current, damage)
        record.plan, record.outcome = forecast(plan.steps, damage.without_damage(current)), "planned"
        if plan.diff and not options.force:
            gate.check_input(plan.diff, root, manifest, bool(record.plan))
            record.objection = gate.foreseen_objection(plan.diff, plan.version.settings)
        return record


def _plan(
    verb: str, inputs: Sequence[Any], given: Mapping[str, Any], publisher: Publisher, current: Snapshot, damage: Damage
) -> Plan:
    request, record = Request.of(verb, given, current), publisher.record
    settings, options, sound = request.version.settings, request.options, damage.without_damage(current)
    for name, artifact in request.version.artifacts.items():
        if damage.spoils(artifact):
            raise SparkEmbedError(f"files of {name} in {current.root} are damaged; import it again, or --drop it")
    options = overridden(options, {"append": True}) if verb == "train" else options
    diff = compare_input(inputs, current, damage, settings, options, publisher.engine, record.run)
    steps = {"corpus": corpus_step(diff, settings, sound.corpus, options.rewritten, record.run), **request.steps}
    record.shards = diff.changed_shards()
    for name in forecast(steps, sound) if verb == "count" else ():
        if steps[name].trains:
            raise SparkEmbedError(
                f"`count` does not train, and would leave {name} behind the other tables; "
                "use `run`, which takes --tables too, or --drop it"
            )
    return Plan(request.version, steps, diff)
