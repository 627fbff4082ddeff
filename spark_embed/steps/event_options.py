"""Checks the options of an event log, before Spark starts."""

from spark_embed.base.durations import seconds_in
from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings, flag, overridden
from spark_embed.steps.corpus import TEXT_SETTINGS
from spark_embed.text.events.event_values import check_time_format

# The first option makes no sense without the second.
_NEEDS = (
    ("sequence_column", "item_column"),
    ("time_column", "item_column"),
    ("attributes", "item_column"),
    ("time_format", "time_column"),
    ("session_gap", "time_column"),
    ("session_gap", "sequence_column"),
)
_REMOVABLE = ("time_format", "session_gap", "attributes")


def checked_for_events(settings: Settings) -> Settings:
    settings = overridden(settings, {name: None for name in _REMOVABLE if getattr(settings, name) == "none"})
    for option, needed in _NEEDS:
        if getattr(settings, option) and not getattr(settings, needed):
            raise SparkEmbedError(f"{flag(option)} needs {flag(needed)}; add it")
    if not settings.item_column:
        return settings
    for option in (*TEXT_SETTINGS, "id_column", "phrases", "terms"):
        if option != "keep_case" and getattr(settings, option) != getattr(Settings(), option):
            raise SparkEmbedError(f"{flag(option)} is for text, and --item-column for events; leave one of them out")
    if settings.session_gap:
        seconds_in(settings.session_gap, "--session-gap")
    if settings.time_format:
        check_time_format(settings.time_format)
    return overridden(settings, {"keep_case": True})
