"""What the commands' parsers share: common options, and the groups and examples in `--help`."""

import argparse
import re
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Mapping, Sequence

Handler = Callable[[Namespace], int | None]


class Commands:
    """The commands of a parser, or the verbs of a command."""

    def __init__(self, parser: ArgumentParser, metavar: str, prefix: str = "") -> None:
        self._choices = parser.add_subparsers(
            prog=parser.prog, metavar=metavar, required=bool(prefix)
        )
        self._prefix = prefix
        self.parsers: dict[str, ArgumentParser] = {}
        self.summaries: dict[str, str] = {}
        self.verbs: dict[str, Commands] = {}

    def add(self, name: str, handler: Handler, summary: str) -> ArgumentParser:
        parser = self._add_parser(name, summary)
        parser.set_defaults(handler=handler, command=self._prefix + name)
        # Without a default here, so that those given before the command still hold.
        add_shared_options(parser, default=argparse.SUPPRESS)
        return parser

    def add_with_verbs(self, name: str, summary: str) -> "Commands":
        """Add a command that has verbs. The first verb that is added is the default."""
        self.verbs[name] = Commands(self._add_parser(name, summary), "VERB", f"{name} ")
        return self.verbs[name]

    def _add_parser(self, name: str, summary: str) -> ArgumentParser:
        self.summaries[name] = summary
        self.parsers[name] = self._choices.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=examples_of(self._prefix + name),
            formatter_class=RawDescriptionHelpFormatter,
        )
        return self.parsers[name]


def add_shared_options(parser: ArgumentParser, default: object = None) -> None:
    group = parser.add_argument_group("homes and output")
    group.add_argument("--home", metavar="DIR", default=default, help="only this home")
    group.add_argument(
        "--add-home",
        metavar="DIR",
        action="append",
        default=default,
        help="another home, of any agent; repeatable",
    )
    group.add_argument("--agent", metavar="NAME", default=default, help="an agent's name, or all")
    group.add_argument("--codex", metavar="PATH", default=default, help="the Codex program")
    group.add_argument("--json", action="store_true", default=default or False, help="print JSON")


def count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise argparse.ArgumentTypeError(f"expected a whole number from 0 up, not {text!r}")
    return int(text)


def add_id(parser: ArgumentParser, optional: bool = False) -> None:
    summary = "a session's id, the start or end of one, or its name"
    parser.add_argument("id", metavar="ID", nargs="?" if optional else None, help=summary)


def add_limit(parser: ArgumentParser, default: int) -> None:
    summary = f"default {default}; 0 for all" if default else "only the first N"
    parser.add_argument("--limit", type=count, default=default, metavar="N", help=summary)


def add_turns(parser: ArgumentParser) -> None:
    parser.add_argument("--turns", "--turn", metavar="A-B", help="only these turns: 3, 2-5, 4-")


def add_repo(parser: ArgumentParser) -> None:
    parser.add_argument("--repo", metavar="DIR", help="where the repository is now")


def add_confirmation(parser: ArgumentParser) -> None:
    add_flag(parser, "--dry-run", "say what would be done, and do nothing")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")


def add_flag(parser: ArgumentParser, name: str, summary: str) -> None:
    parser.add_argument(name, action="store_true", help=summary)


def add_query(parser: ArgumentParser, metavar: str, summary: str, optional: bool = False) -> None:
    """Add a query, which takes every word that is not one of the command's own options."""
    parser.add_argument("query", nargs="*" if optional else "+", metavar=metavar, help=summary)
    parser.set_defaults(takes_query=True)


def add_passed_on(parser: ArgumentParser) -> None:
    """Collect what follows `--` as `passed_on`, for the agent."""
    remark = "Arguments after -- go to the agent, as in: -- -p PROFILE"
    parser.epilog = f"{remark}\n\n{parser.epilog}".strip()
    parser.set_defaults(passes_on=True)


_GROUPS = {
    "find": ("list", "search", "recall", "why", "status"),
    "read and report": (
        *("show", "changes", "review", "journal"),
        *("stats", "export", "secrets", "memories"),
    ),
    "carry on": ("new", "resume", "fork", "rewind", "handoff", "job", "telegram"),
    "tidy": (
        *("usage", "rename", "pin", "unpin", "tag", "archive", "unarchive"),
        *("delete", "restore", "trash", "retention", "moved"),
    ),
}
_LAST_GROUP = "set up"  # has every other command

# By command: what follows the program's name, and what that is for.
EXAMPLES = {
    "demo": [("demo", "try a sample history")],
    "search": [
        ("search pool timout", "every word, typos corrected"),
        ("search file:pool.py after:7d", "who changed this file lately"),
        ("search is:waiting", "who needs you, of any agent"),
    ],
    "status": [("status", "in tmux: set -g status-right '#(codex-browser status)'")],
    "recall": [("recall why did connections run out", "from a vague memory")],
    "why": [
        ("why db/pool.py:32", "who wrote this line"),
        ("why HEAD --open", "the conversation behind a commit"),
    ],
    "show": [("show ID --turns 2-5 --output", "with what commands printed")],
    "changes": [
        ("changes ID --turns 4-5 --patch", "two turns as a patch"),
        ("changes ID --against OTHER", "compare two attempts"),
    ],
    "review": [
        ("review", "who wrote what you are about to commit"),
        ("review --base main", "the whole branch"),
    ],
    "new": [('new "Add VAT" --worktree vat', "on a new branch, beside this checkout")],
    "resume": [
        ("resume --last", "the latest in this repository"),
        ('resume ID --say "Add a test"', "with your next message"),
    ],
    "fork": [("fork ID --turn 3", "a copy, up to turn 3")],
    "rewind": [("rewind ID --turn 3 --to ../retry", "code and chat go back")],
    "handoff": [
        ("handoff ID", "write it down"),
        ("handoff start ID", "go on in a new session"),
    ],
    "job": [
        ('job start "Fix the leak" --repo . --check pytest', "begin"),
        ("job status JOB --wait", "read its plan"),
        ("job approve JOB --wait", "have it done"),
    ],
    "mcp": [("mcp install", "for every agent that is installed")],
    "hooks": [("hooks install state --agent NAME", "one hook; `setup` explains them all")],
    "stats": [
        ("stats --format md after:monday", "a report on this week"),
        ("stats --by model", "what each model cost"),
    ],
    "export": [("export ID -o session.html", "a page, with secrets masked")],
    "tag": [("tag ID acme billing", "then: search tag:acme, or stats --by tag")],
    "moved": [("moved /Users/me /home/me", "for every repository below it")],
    "delete": [
        ("delete ID", "restore undoes it"),
        ("delete --query before:90d --dry-run", "what would go"),
    ],
    "setup": [
        ("setup", "choose optional extras"),
        ("setup state mcp --agent NAME", "two of them, for one agent"),
        ("setup --undo", "take them all out"),
    ],
}
_FIRST_STEPS = ("demo", "recall", "why", "rewind", "stats", "setup")


def commands_by_job(summaries: Mapping[str, str]) -> str:
    grouped = {name for names in _GROUPS.values() for name in names}
    groups = {**_GROUPS, _LAST_GROUP: [name for name in summaries if name not in grouped]}
    width = max(map(len, summaries))
    lines = ["commands:"]
    for title, names in groups.items():
        rows = [f"    {name:{width}}  {summaries[name]}" for name in names if name in summaries]
        lines += [f"  {title}", *rows, ""]
    return "\n".join(lines)


def first_steps() -> str:
    return _listed([EXAMPLES[name][0] for name in _FIRST_STEPS])


def examples_of(command: str) -> str:
    return _listed(EXAMPLES[command]) if command in EXAMPLES else ""


def _listed(examples: Sequence[tuple[str, str]]) -> str:
    width = max(len(words) for words, _ in examples)
    rows = [f"  codex-browser {words:{width}}  # {purpose}" for words, purpose in examples]
    return "\n".join(["examples:", *rows])
