"""From words to a command. Each module of commands describes its own with ordinary argparse."""

from argparse import Action, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from importlib import import_module
from itertools import islice

from codex_browser import __version__
from codex_browser.cli.arguments import Commands, add_shared_options, commands_by_job, first_steps

# Which module has which commands. Only the one that is run is loaded, with the libraries it needs.
MODULES = {
    "search": ("list", "search", "recall", "index"),
    "status": ("status",),
    "show": ("show", "changes"),
    "why": ("why",),
    "review": ("review",),
    "new": ("new",),
    "resume": ("resume", "fork", "rewind"),
    "managing": (
        "rename", "pin", "unpin", "tag", "archive", "unarchive", "delete", "restore", "trash",
        "usage",
    ),
    "moved": ("moved",),
    "export": ("export", "secrets"),
    "handoffs": ("journal", "handoff"),
    "jobs": ("job",),
    "telegram": ("telegram",),
    "stats": ("stats",),
    "memories": ("memories",),
    "setup": ("setup",),
    "integrations": ("hooks", "mcp", "retention"),
    "doctor": ("doctor",),
    "screen": ("demo",),
    "parser": ("completion",),
}  # fmt: skip
_ABOUT = """\
Browse, search, resume, rewind and tidy the sessions of coding agents.
With no command, it opens the screen."""


def build_parser(modules: Iterable[str] = MODULES) -> tuple[ArgumentParser, Commands]:
    parser = _top_parser()
    commands = Commands(parser, "COMMAND")
    for module in modules:
        import_module(f"{__package__}.{module}").add_commands(commands)
    return parser, commands


def add_commands(commands: Commands) -> None:
    parser = commands.add("completion", completion, "print a shell's completion script")
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))


def completion(args: Namespace) -> None:
    import shtab  # every other command can spare it

    parser, _ = build_parser()
    print(shtab.complete(parser, args.shell))


class _Help(Action):
    """argparse would list the commands in one run, and only those that are loaded."""

    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        page = _top_parser()
        page.description = f"{_ABOUT}\n\n{commands_by_job(build_parser()[1].summaries)}"
        page.epilog = f"{first_steps()}\n\n`codex-browser COMMAND --help` has a command's flags."
        page.print_help()
        parser.exit()


def _top_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="codex-browser",
        usage="%(prog)s [OPTION ...] [COMMAND ...]",
        formatter_class=RawDescriptionHelpFormatter,
        add_help=False,
    )
    parser.add_argument("-h", "--help", action=_Help, nargs=0, help="show this help and exit")
    parser.add_argument("--version", action="version", version=f"codex-browser {__version__}")
    parser.add_argument("-q", "--query", dest="opening", metavar="QUERY", help="open with a search")
    add_shared_options(parser)
    return parser


def parse(words: Sequence[str]) -> Namespace:
    """Parse the arguments. The result has no `handler` if no command is named."""
    position = _first_positional(_top_parser(), words)
    before = words[:position]
    name = "".join(words[position:][:1])
    rest = words[position + 1 :]
    modules = [module for module, names in MODULES.items() if name in names]
    parser, commands = build_parser(modules)
    if name and not modules:
        parser.parse_args(before)  # which may ask for help or the version
        parser.error(_no_such_command(name))
    if not name:
        return parser.parse_args(words)
    command = commands.parsers[name]
    path = [name]
    if name in commands.verbs and rest not in (["-h"], ["--help"]):
        verb, rest = _take_verb(commands.verbs[name], rest)
        command = commands.verbs[name].parsers[verb]
        path = [name, verb]
    passed_on: Sequence[str] = []
    if command.get_default("takes_query"):
        rest = _options_first(command, rest)
    elif command.get_default("passes_on"):
        rest, passed_on = _split_at_dashes(command, rest)
    args = parser.parse_args([*before, *path, *rest], Namespace(passed_on=passed_on))
    if args.opening and name != "demo":
        parser.error(f"-q before a command is for the screen; put it after {name}")
    return args


def _no_such_command(name: str) -> str:
    known = [candidate for names in MODULES.values() for candidate in names]
    hint = "".join(f" Did you mean {candidate}?" for candidate in get_close_matches(name, known, 1))
    return f"there is no command {name!r}.{hint} --help lists them."


def _options(parser: ArgumentParser) -> dict[str, bool]:
    """Map each option to whether it takes a value. argparse has no public way to ask."""
    return {name: action.nargs != 0 for action in parser._actions for name in action.option_strings}


def _first_positional(parser: ArgumentParser, words: Sequence[str]) -> int:
    """Return the position of the first positional word, or the number of words."""
    valued = [name for name, takes_value in _options(parser).items() if takes_value]
    position = 0
    while position < len(words) and words[position].startswith("-"):
        word = words[position]
        abbreviates = len(word) > 2 and any(name.startswith(word) for name in valued)
        position += 2 if word in valued or abbreviates else 1
    return min(position, len(words))


def _take_verb(verbs: Commands, words: Sequence[str]) -> tuple[str, Sequence[str]]:
    default = next(iter(verbs.parsers))
    position = _first_positional(verbs.parsers[default], words)
    if position < len(words) and words[position] in verbs.parsers:
        return words[position], [*words[:position], *words[position + 1 :]]
    return default, words


def _options_first(parser: ArgumentParser, words: Sequence[str]) -> Sequence[str]:
    """Move the command's own options to the front, since a query may hold `-word` too."""
    if "--" in words:
        return words
    known = _options(parser)
    options = []
    query = []
    remaining = iter(words)
    for word in remaining:
        if word.partition("=")[0] not in known:
            query.append(word)
        elif known.get(word):
            options += [word, *islice(remaining, 1)]
        else:
            options.append(word)
    return [*options, "--", *query] if query else options


def _split_at_dashes(
    parser: ArgumentParser, words: Sequence[str]
) -> tuple[Sequence[str], Sequence[str]]:
    if "--" not in words:
        return words, []
    dashes = words.index("--")
    if "--last" in words[:dashes] or _first_positional(parser, words[:dashes]) < dashes:
        return words[:dashes], words[dashes + 1 :]
    return words[: dashes + 2], words[dashes + 2 :]  # the id itself follows the dashes
