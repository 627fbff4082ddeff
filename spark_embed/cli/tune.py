"""The verb `tune`."""

import shlex
from argparse import ArgumentParser, Namespace

from spark_embed.base.settings import flag
from spark_embed.cli.options import add_options
from spark_embed.cli.output import add_json_flag, show
from spark_embed.pipeline.trial import Trial
from spark_embed.pipeline.tuning import best_of, tune

OPTIONS = ("eval_files", "master", "verbose")


def tune_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE")
    parser.add_argument("--to", required=True, metavar="FILE", help="the file for --config to write")
    parser.add_argument("--method", metavar="M", help="a method or a model's name (default: the store's first)")
    parser.add_argument("--budget", default="10m", metavar="TIME", help="such as 90s, 10m or 2h (default: 10m)")
    add_json_flag(parser)
    add_options(parser, OPTIONS)


def tune_command(args: Namespace) -> None:
    options = {name: value for name, value in vars(args).items() if name in (*OPTIONS, "method", "budget")}
    if args.json:
        show([trial._asdict() for trial in tune(args.store, args.to, **options)], as_json=True)
        return
    best = best_of(tune(args.store, args.to, on_trial=lambda trial: print(_line(trial), flush=True), **options))
    print(f"The best:\n{_line(best)}")
    print(f"To train with it: spark-embed train {shlex.quote(args.store)} --config {shlex.quote(args.to)}")


def _line(trial: Trial) -> str:
    options = " ".join(f"{flag(name)} {value}" for name, value in trial.options.items()) or "the store's settings"
    return f"{'failed' if trial.score is None else f'{trial.score:.4f}'}  {trial.seconds:6.1f} s  {options}"
