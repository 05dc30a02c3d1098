"""The list of commands. It imports nothing heavy, so that `fastlrann --help` is quick."""

import argparse
from collections.abc import Callable
from importlib import metadata
from pkgutil import resolve_name
from typing import NamedTuple, NoReturn


class Command(NamedTuple):
    """The function of its name in `module` runs it, and the one in `arguments` adds its options."""

    module: str
    summary: str
    example: str


COMMANDS = {
    "fit": Command(
        "fitting", "train a model on a file, and save it", "orders.csv --out shop.model"
    ),
    "recommend": Command("serving", "list each user's best items", "shop.model --users 17 42 -k 5"),
    "similar": Command(
        "serving", "list the items that are most like others", "shop.model --items 85123A"
    ),
    "explain": Command(
        "serving", "show what led to a recommendation", "shop.model --user 17 --item 85123A"
    ),
    "fold-in": Command(
        "fitting", "bring a model up to date", "shop.model today.csv --out shop.model"
    ),
    "forget": Command(
        "fitting", "erase users or items from a model", "shop.model --users 17 --out shop.model"
    ),
    "serve": Command("hosting", "answer requests for lists over HTTP", "shop.model --port 8000"),
    "info": Command("serving", "describe a saved model", "shop.model"),
    "evaluate": Command(
        "serving", "measure a model on held-out interactions", "shop.model later.csv"
    ),
    "nmf": Command(
        "unmixing", "split a table of numbers into parts", "table.csv --constraints known.toml"
    ),
    "grid": Command("comparing", "compare models, and save the best", "--data orders.csv"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def build_parser(command: str | None) -> argparse.ArgumentParser:
    """The parser, with the options of this one command."""
    about = "Recommendations from a file of interactions."
    parser = _Parser(prog="fastlrann", description=about, suggest_on_error=True)
    parser.add_argument("--version", action="version", version=metadata.version("fastlrann"))
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (_, summary, example) in COMMANDS.items():
        epilog = f"example: fastlrann {name} {example}"
        own = commands.add_parser(
            name,
            help=summary,
            description=summary.capitalize() + ".",
            epilog=epilog,
            suggest_on_error=True,
        )
        if name == command:
            add_options(name, own)
    return parser


def add_options(command: str, parser: argparse.ArgumentParser) -> None:
    _function("arguments", command)(parser)


def runner(command: str) -> Callable[[argparse.Namespace], None]:
    return _function(COMMANDS[command].module, command)


def _function(module: str, command: str) -> Callable[[object], None]:
    return resolve_name(f"fastlrann.cli.{module}:{command.replace('-', '_')}")
