"""Every command and its flags."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from codex_browser import __version__

Argument = tuple[tuple[str, ...], dict[str, Any]]

SEARCH_LIMIT = 50
# Commands that take an id, and give Codex whatever follows `--`.
_PASSING_ON = ("resume", "fork", "rewind")


class Command(NamedTuple):
    handler: str  # module.function, in this package
    summary: str
    arguments: Sequence[Argument] = ()


def _arg(*names: str, **options: Any) -> Argument:
    return names, options


def _flag(name: str, summary: str) -> Argument:
    return _arg(name, action="store_true", help=summary)


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise argparse.ArgumentTypeError(f"expected a whole number from 0 up, not {text!r}")
    return int(text)


_ID = _arg("id", metavar="ID", help="a session's id, the start or end of one, or its name")
_TURNS = _arg("--turns", "--turn", metavar="A-B", help="only these turns: 3, 2-5, 4-")
_REPO = _arg("--repo", metavar="DIR", help="where the repository is now")
_DIRECTORY = _arg("-C", "--cd", metavar="DIR", help="open Codex in this directory")
_YES = _arg("-y", "--yes", action="store_true", help="do not ask")
_DRY_RUN = _flag("--dry-run", "say what would be done, and do nothing")
_NO_LAUNCH = _flag("--no-launch", "print the command instead of opening Codex")
_VAULT = _arg("--vault", metavar="DIR", help="the folder of handoffs, briefs and decisions")
_TARGETS = [
    _arg("ids", nargs="*", metavar="ID"),
    _arg("-q", "--query", help="act on every session that this search finds"),
    _DRY_RUN,
    _YES,
]
_HOOKS = _arg("names", nargs="*", metavar="HOOK", help="checkpoint, journal or lease")
_HANDOFF = _arg("handoff", metavar="ID|FILE", help="a handoff, or a session for its latest")

# A name of two words is a command with a verb. The first verb is what it does without one.
COMMANDS = {
    "list": Command("browsing.list_sessions", "list sessions, last active first", [
        _flag("--all", "add archived sessions and subagents"),
        _arg("--limit", type=_count, metavar="N", help="only the first N; 0 for all"),
    ]),
    "show": Command("showing.show", "print a session", [
        _ID, _TURNS, _flag("--output", "include what tools printed"),
    ]),
    "search": Command("browsing.search", "find sessions by anything said, run or changed", [
        _arg("--limit", type=_count, default=SEARCH_LIMIT, metavar="N",
             help=f"default {SEARCH_LIMIT}; 0 for all"),
        _arg("query", nargs="+", metavar="QUERY", help="words, phrases and filters"),
    ]),
    "index": Command("browsing.index", "bring the index up to date", [
        _flag("--rebuild", "start from nothing"),
    ]),
    "changes": Command("showing.changes", "what a session did to its repository", [
        _ID, _REPO, _TURNS,
        _flag("--patch", "print the turns as a patch for git apply"),
        _flag("--reverse", "print a patch that undoes them"),
    ]),
    "resume": Command("launching.resume", "open a session in Codex", [
        _ID, _DIRECTORY, _NO_LAUNCH,
        _flag("--unarchive", "unarchive it first"),
        _flag("--anyway", "even if another Codex has it open"),
    ]),
    "fork": Command("launching.fork", "continue a copy of a session", [
        _ID, _arg("--turn", type=_count, metavar="N", help="the last turn to keep"), _DIRECTORY,
        _flag("--no-launch", "make the fork without opening it"),
    ]),
    "rewind": Command("launching.rewind", "go back to a turn in a new worktree and a fork", [
        _ID,
        _arg("--turn", type=_count, required=True, metavar="N", help="0 is before the session"),
        _arg("--to", required=True, metavar="DIR", help="the new worktree"), _REPO,
        _flag("--no-fork", "only the code"), _NO_LAUNCH,
    ]),
    "rename": Command("managing.rename", "name sessions", [
        *_TARGETS, _arg("name", metavar="NAME"),
    ]),
    "pin": Command("managing.pin", "pin sessions to the top", _TARGETS),
    "unpin": Command("managing.pin", "unpin sessions", _TARGETS),
    "archive": Command("managing.move", "archive sessions, with their subagents", _TARGETS),
    "unarchive": Command("managing.move", "bring archived sessions back", _TARGETS),
    "delete": Command("managing.move", "move sessions to the trash", [
        *_TARGETS, _flag("--forever", "skip the trash, and erase them from the index"),
        _flag("--with-forks", "also the forks that need their history"),
    ]),
    "restore": Command("managing.restore", "bring sessions back from the trash", [
        _arg("ids", nargs="+", metavar="ID"), _DRY_RUN, _YES,
    ]),
    "trash": Command("managing.trash", "list the trash, or empty it", [
        _flag("--empty", "delete all of it for ever"), _DRY_RUN, _YES,
    ]),
    "usage": Command("managing.usage", "disk use by repository, month and session", [
        _arg("--limit", type=_count, default=12, metavar="N", help="rows of each; 0 for all"),
    ]),
    "export": Command("sharing.export", "write a session as Markdown, HTML or JSON", [
        _ID, _arg("--format", choices=("md", "html", "json"), help="default: as FILE ends, or md"),
        _arg("-o", "--output", metavar="FILE"), _flag("--clipboard", "copy it instead"), _TURNS,
        _arg("--detail", choices=("chat", "tools", "full"), default="tools"),
        _flag("--no-mask", "leave likely secrets in"),
        _arg("--force", "--yes", action="store_true", help="overwrite FILE"),
    ]),
    "secrets": Command("sharing.secrets", "list the turns that hold likely secrets", [
        _arg("id", nargs="?", metavar="ID"),
    ]),
    "journal": Command("handoffs.journal", "the state of a session's work", [_ID]),
    "handoff write": Command("handoffs.write", "save the journal as a record for a new session", [
        _ID, _VAULT, _flag("--edit", "open it in $EDITOR"), _flag("--no-save", "only print it"),
    ]),
    "handoff check": Command("handoffs.check", "fail unless it is usable", [_HANDOFF, _VAULT]),
    "handoff list": Command("handoffs.list_handoffs", "the saved handoffs, latest first", [_VAULT]),
    "handoff start": Command("handoffs.start", "start a fresh session from a handoff", [
        _HANDOFF, _VAULT, _DIRECTORY, _NO_LAUNCH,
    ]),
    "handoff verify": Command("handoffs.start", "start a read-only verifier of a handoff", [
        _HANDOFF, _VAULT, _DIRECTORY, _NO_LAUNCH,
    ]),
    "handoff brief": Command("handoffs.brief", "where the project's fixed requirements go", [
        _ID, _VAULT, _flag("--edit", "open them in $EDITOR"),
    ]),
    "handoff decision": Command("handoffs.decision", "add a note that handoffs link to", [
        _ID, _arg("text", metavar="TEXT"), _VAULT,
    ]),
    "memories list": Command("memories.overview", "what Codex remembers, and why not the rest", [
        _arg("id", nargs="?", metavar="ID"),
        _arg("--now", metavar="TIME", help="judge as of this ISO 8601 time"),
        _arg("-p", "--profile", metavar="NAME", help="judge by this Codex profile's settings"),
    ]),
    "memories show": Command("memories.show", "print one file", [_arg("file", metavar="FILE")]),
    "memories search": Command("memories.search", "find lines in the memory files", [
        _arg("words", nargs="+", metavar="WORD"),
    ]),
    "memories note": Command("memories.note", "leave a note for Codex to remember", [
        _arg("text", metavar="TEXT"),
    ]),
    "memories mode": Command("memories.mode", "let Codex remember a session, or not", [
        _ID, _arg("mode", choices=("enabled", "disabled")),
    ]),
    "hooks status": Command("hooks.status", "opt-in hooks: checkpoints, journal and lease"),
    "hooks install": Command("hooks.install", "add hooks; checkpoint unless others are named", [
        _HOOKS, _DRY_RUN, _YES,
        _arg("--turns", type=_count, metavar="N", help="the lease's turns; default 40, 0 for any"),
        _arg("--compactions", type=_count, metavar="N", help="its compactions; default 2"),
    ]),
    "hooks uninstall": Command("hooks.uninstall", "remove hooks; all unless some are named", [
        _HOOKS, _DRY_RUN, _YES,
    ]),
    "hooks prune": Command("hooks.prune", "drop old checkpoints", [
        _arg("--days", type=_count, default=30, metavar="N", help="older than this; default 30"),
        _arg("--repo", metavar="DIR", help="only in this repository"), _DRY_RUN, _YES,
    ]),
    "doctor": Command("doctor.doctor", "check the set-up, or say why a session is not listed", [
        _arg("id", nargs="?", metavar="ID"),
    ]),
    "demo": Command("screen.demo", "open the screen on a sample history", [
        _arg("--to", metavar="DIR", help="only write the sample here"),
    ]),
    "completion": Command("screen.completion", "print a shell's completion script", [
        _arg("shell", choices=("bash", "zsh", "fish")),
    ]),
}  # fmt: skip
_SHARED = [
    _arg("--home", metavar="DIR", help="the Codex home; default $CODEX_HOME, or ~/.codex"),
    _arg("--codex", metavar="PATH", help="the Codex program; default codex on PATH"),
    _arg("--json", action="store_true", help="print JSON"),
]


def build_parser(only: str | None = None) -> argparse.ArgumentParser:
    """`only` names the one command to set up, which saves a search a twentieth of its time."""
    parser = argparse.ArgumentParser(
        prog="codex-browser",
        description="Browse, search, resume, rewind and tidy Codex CLI sessions. "
        "With no command, it opens the screen.",
    )
    parser.add_argument("--version", action="version", version=f"codex-browser {__version__}")
    parser.add_argument("-q", "--query", dest="opening", metavar="QUERY", help="open with a search")
    for names, options in _SHARED:
        parser.add_argument(*names, **options)
    parser.set_defaults(handler="screen.browse")
    commands, groups = parser.add_subparsers(metavar="COMMAND"), {}
    for name, command in COMMANDS.items():
        first, _, verb = name.partition(" ")
        if only not in (None, first):
            continue
        if verb and first not in groups:
            group = commands.add_parser(first, help=command.summary)
            groups[first] = group.add_subparsers(metavar="VERB", required=True)
        among = groups[first] if verb else commands
        own = among.add_parser(verb or first, help=command.summary, description=command.summary)
        own.set_defaults(handler=command.handler, command=name)
        if name in _PASSING_ON:
            own.epilog = "Arguments after -- go to Codex, as in: -- -p PROFILE"
        for names, options in command.arguments:
            own.add_argument(*names, **options)
        for names, options in _SHARED:
            own.add_argument(*names, **options, default=argparse.SUPPRESS)
    return parser


def parse(words: list[str]) -> argparse.Namespace:
    taking_values = ("--home", "--codex", "-q", "--query", "-C", "--cd", "--turn", "--to", "--repo")
    pairs = enumerate(zip(["", *words], words, strict=False))
    bare = [n for n, (before, word) in pairs if word[:1] != "-" and before not in taking_values]
    name = words[bare[0]] if bare else ""
    verbs = [each.partition(" ")[2] for each in COMMANDS if each.startswith(f"{name} ")]
    asks_help = {"-h", "--help"} & set(words[: bare[0] if bare else None])
    if verbs and len(bare) > 1 and words[bare[1]] in verbs:
        words.insert(bare[0] + 1, words.pop(bare[1]))
    elif verbs and words[bare[0] + 1 :] not in (["-h"], ["--help"]):
        words.insert(bare[0] + 1, verbs[0])
    if name == "search" and "--" not in words:
        words[bare[0] + 1 :] = _flags_first(words[bare[0] + 1 :])
    passed_on: list[str] = []
    if name in _PASSING_ON and "--" in words:
        dashes = words.index("--")
        if len(bare) > 1 and bare[1] < dashes:
            words, passed_on = words[:dashes], words[dashes + 1 :]
        else:  # the id itself follows the dashes
            words, passed_on = words[: dashes + 2], words[dashes + 2 :]
    is_known = bool(verbs) or name in COMMANDS or not name
    parser = build_parser(name if is_known and not asks_help else None)
    args = parser.parse_args(words, argparse.Namespace(passed_on=passed_on))
    if args.opening and name not in ("", "demo"):
        parser.error(f"-q before a command is for the screen; put it after {name}")
    return args


def _flags_first(words: list[str]) -> list[str]:
    """A query may have `-word` or `--flag` in it, so only our own flags are taken as flags."""
    flags: list[str] = []
    query: list[str] = []
    valued = ("--home", "--codex", "--limit")
    for before, word in zip(["", *words], words, strict=False):
        is_ours = before in valued or word.partition("=")[0] in (*valued, "--json", "-h", "--help")
        (flags if is_ours else query).append(word)
    return [*flags, "--", *query] if query else flags
