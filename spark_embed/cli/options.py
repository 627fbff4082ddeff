"""Flags from the declared options."""

import argparse
from collections.abc import Collection
from functools import partial
from typing import Any

import msgspec

from spark_embed.base.settings import (
    NEVER_SPLIT,
    RunOptions,
    Settings,
    Words,
    choices,
    declared,
    flag,
    listed,
    value_type,
)


def add_options(parser: argparse.ArgumentParser, only: Collection[str] | None = None) -> None:
    """A flag that is not given leaves no trace, so that the config file and the store can show through."""
    settings_title = "settings that the store remembers" if only is None else "settings, for this command only"
    for title, group in (("this run", RunOptions), (settings_title, Settings)):
        section, defaults = parser.add_argument_group(title), group()
        for name, kind in declared(group).items():
            if only is None or name in only:
                section.add_argument(flag(name), default=argparse.SUPPRESS, **_how(name, kind, getattr(defaults, name)))


def _how(name: str, kind: Any, default: Any) -> dict[str, Any]:
    summary = kind.__metadata__[-1].description
    if kind.__origin__ is bool:
        return {"help": summary, "action": argparse.BooleanOptionalAction}
    if kind.__origin__ == Words:
        metavar = "GLOB" if name in NEVER_SPLIT else "A,B"
        return {"help": summary, "action": "extend", "type": partial(listed, name), "metavar": metavar}
    numeric = isinstance(value_type(kind), msgspec.inspect.IntType | msgspec.inspect.FloatType)
    metavar = "|".join(choices(kind)) or ("N" if numeric else "TEXT")
    return {"help": summary if default is None else f"{summary} (default: {default})", "metavar": metavar}


def given_options(args: argparse.Namespace) -> dict[str, Any]:
    names = {*Settings.__struct_fields__, *RunOptions.__struct_fields__, "config"}
    return {name: value for name, value in vars(args).items() if name in names}
