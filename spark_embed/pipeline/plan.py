"""Which steps a version consists of."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from spark_embed.base.settings import NO_START, Model, Settings
from spark_embed.steps.attributes import attributes_step
from spark_embed.steps.cooccurrence import CONTEXT_SETTINGS, cooccurrence_step
from spark_embed.steps.corpus import TOKEN_SETTINGS
from spark_embed.steps.imported import start_step
from spark_embed.steps.neighbours import neighbours_step
from spark_embed.steps.phrases import phrases_step
from spark_embed.steps.ppmi import ppmi_step
from spark_embed.steps.recommendations import recommendations_step
from spark_embed.steps.sequences import sequences_step
from spark_embed.steps.step import SOURCES, Step
from spark_embed.steps.tfidf import documents_step, tfidf_step
from spark_embed.steps.vocabulary import vocabulary_step
from spark_embed.train.contexts import contexts_step
from spark_embed.train.event_defaults import CHOSEN, for_events
from spark_embed.train.methods import METHODS
from spark_embed.train.rounds import training_step
from spark_embed.train.trainer import Trainer
from spark_embed.train.word2vec.training import Word2Vec

_COUNTS = {
    "vocabulary": vocabulary_step,
    "documents": documents_step,
    "tfidf": tfidf_step,
    "cooccurrence": cooccurrence_step,
    "ppmi": ppmi_step,
}
# What a model can have a value of its own for.
MODEL_SETTINGS = {"init_from", "neighbours", *CONTEXT_SETTINGS}.union(*(each.uses for each in METHODS.values()))


def all_models(named: Mapping[str, Model]) -> dict[str, Model]:
    """Each method is a model too, under its own name."""
    return {method: Model(method) for method in METHODS} | dict(named)


def _after_sequences(step: Step) -> Step:
    return replace(step, needs=[*step.needs, "sequences"]) if {"corpus", SOURCES}.intersection(step.needs) else step


def _training_step(trainer: type[Trainer], model: str, settings: Settings, needs: list[str], is_anew: bool) -> Step:
    if not (settings.item_column and issubclass(trainer, Word2Vec)):
        return training_step(trainer, model, settings, needs, is_anew)
    needs = [needs[0], *["attributes"] * bool(settings.attributes), *needs[1:]]
    step = training_step(for_events(trainer), model, settings, needs, is_anew)
    when_unset = {name: value for name, value in step.when_unset.items() if name not in CHOSEN}
    return replace(step, uses=(*step.uses, "attributes"), when_unset=when_unset)


@dataclass(frozen=True)
class Menu:
    """Every step that a store could have after its corpus."""

    offered: dict[str, Step]  # what --method and --tables can ask for
    implied: dict[str, Step]  # what is there only while another step needs it

    @classmethod
    def of(cls, settings: Settings, named: Mapping[str, Model], anew: Collection[str] = ()) -> Menu:
        offered = {name: step(settings) for name, step in _COUNTS.items()}
        implied = {"phrases": phrases_step(settings), "sequences": sequences_step(settings)}
        if settings.attributes:
            implied["attributes"] = attributes_step(settings)
        if settings.item_column:
            offered = {name: _after_sequences(step) for name, step in offered.items()}
        for name, model in all_models(named).items():
            own, trainer = model.settings(settings), METHODS[model.method]
            needs = [trainer.trains_from(own)]
            if needs == ["cooccurrence"] and (counted := cooccurrence_step(own)).values(own) != counted.values(
                settings
            ):
                needs = [f"cooccurrence/{name}"]
                implied[needs[0]] = counted
            if own.init_from not in (None, NO_START):
                needs.append(f"start/{name}")
                implied[needs[1]] = start_step(name, model, own, name in anew)
            offered[f"vectors/{name}"] = _training_step(trainer, name, own, needs, name in anew)
            offered[f"contexts/{name}"] = contexts_step(trainer, name, own)
            offered[f"recommendations/{name}"] = recommendations_step(name, own)
            offered[f"neighbours/{name}"] = neighbours_step(name, own)
        return cls(offered, implied)

    def with_needs(self, names: Iterable[str]) -> dict[str, Step]:
        """The steps, each after those that it needs, and each using the settings that those use too."""
        steps: dict[str, Step] = {}
        for name in names:
            if step := self.offered.get(name) or self.implied.get(name):
                earlier = self.with_needs(step.needs)
                uses, when_unset = [*step.uses, *TOKEN_SETTINGS * bool(step.needs)], dict(step.when_unset)
                for each in earlier.values():
                    uses, when_unset = [*uses, *each.uses], {**each.when_unset, **when_unset}
                steps |= earlier | {name: replace(step, uses=tuple(dict.fromkeys(uses)), when_unset=when_unset)}
        return steps
