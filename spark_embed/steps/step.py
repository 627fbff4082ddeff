"""What a step of the pipeline is, and what it gets to work with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from spark_embed.base.progress import Stage
from spark_embed.base.settings import RunOptions, Settings, Value, Words
from spark_embed.engine.operations import Engine
from spark_embed.store.artifacts import Artifact, Recipe
from spark_embed.store.store import Snapshot
from spark_embed.store.writer import Writer

# A step that needs `corpus` depends on the text alone. One that needs this depends on the files' names too.
SOURCES = "sources"


@dataclass(frozen=True)
class Step:
    make: Callable[[Job], Artifact]
    settings: Settings
    needs: Sequence[str] = ()  # earlier steps
    uses: Sequence[str] = ()  # the settings that change its result
    when_unset: Mapping[str, Value] = field(default_factory=dict)  # what None means for it, where that is one value
    outside: Mapping[str, str] = field(default_factory=dict)  # fingerprints of what it reads from outside the store
    why: str | None = None  # says how `outside` differs from before
    is_anew: bool = False  # to be made without the previous version's help, even if that is fresh
    trains: bool = False

    def values(self, settings: Settings) -> dict[str, Value | Words]:
        """What these settings mean for the step."""
        given = values_of(settings, self.uses)
        return {name: self.when_unset.get(name) if value is None else value for name, value in given.items()}

    def changed_settings(self, earlier: Recipe) -> list[str]:
        before, now = self.values(earlier.settings), self.values(self.settings)
        return [name for name in now if before[name] != now[name]]

    def fits(self, earlier: Recipe, inputs: Mapping[str, str]) -> bool:
        """Whether what was made by an earlier recipe is what this step would make of these inputs."""
        return earlier.inputs == inputs and not self.changed_settings(earlier)


@dataclass(frozen=True)
class Job:
    """One step's work in one run."""

    name: str
    step: Step
    recipe: Recipe
    options: RunOptions
    made: Snapshot  # the new version, as far as it has come
    previous: Snapshot
    engine: Engine
    writer: Writer
    stage: Stage

    @property
    def settings(self) -> Settings:
        """The store's, or a model's own."""
        return self.step.settings

    @property
    def root(self) -> str:
        return self.writer.root

    @property
    def folder(self) -> str:
        """Where the step's results go."""
        return f"{self.root}/{self.writer.new_folder(self.name)}"

    def scratch(self, purpose: str) -> str:
        """A folder that is deleted in the end, unless an artifact holds it."""
        return f"{self.root}/{self.writer.new_folder(f'{purpose}-{self.name}')}"

    def relative(self, url: str) -> str:
        return url.removeprefix(f"{self.root}/")

    def stamped[Kind: Artifact](self, artifact: Kind) -> Kind:
        """An artifact with this job's recipe, and in its folder unless it names another."""
        return msgspec.structs.replace(
            artifact, recipe=self.recipe, folder=artifact.folder or self.relative(self.folder)
        )


def values_of(settings: Settings, names: Sequence[str]) -> dict[str, Value | Words]:
    return {name: getattr(settings, name) for name in names}
