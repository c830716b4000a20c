"""The `purse` command. Each verb imports what it needs only when it runs, so that `--help` is quick."""

import argparse
import importlib
import io
import sys

VERBS = (
    "demo",
    "info",
    "train",
    "adopt",
    "simulate",
    "label",
    "calibrate",
    "evaluate",
    "replay",
    "benchmark",
)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="purse", description="Calibrated 6D pose sets from camera images.")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")
    for name in VERBS:
        module = importlib.import_module(f"purse_ros.cli.{name}")
        verb = verbs.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(verb)
        verb.set_defaults(run=module.run)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # An ASCII locale has no ° or ×.
    args = parser.parse_args(argv, argparse.Namespace(argv=sys.argv[1:] if argv is None else argv))
    try:
        return args.run(args) or 0
    except (ValueError, OSError) as error:
        print(f"purse {args.verb}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
