"""What `--help` says beyond the flags: the commands by job, and examples."""

from collections.abc import Mapping, Sequence

_GROUPS = {
    "find": ("list", "search", "recall", "why"),
    "read and report": ("show", "changes", "journal", "stats", "export", "secrets", "memories"),
    "carry on": ("resume", "fork", "rewind", "handoff", "job", "telegram"),
    "tidy": (
        *("usage", "rename", "pin", "unpin", "archive", "unarchive"),
        *("delete", "restore", "trash", "retention"),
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
    "recall": [("recall why did connections run out", "from a vague memory")],
    "why": [
        ("why db/pool.py:32", "who wrote this line"),
        ("why HEAD --open", "the conversation behind a commit"),
    ],
    "show": [("show ID --turns 2-5 --output", "with what commands printed")],
    "changes": [("changes ID --turns 4-5 --patch", "two turns as a patch")],
    "resume": [("resume --last", "the latest in this repository")],
    "fork": [("fork ID --turn 3", "a copy, up to turn 3")],
    "rewind": [("rewind ID --turn 3 --to ../retry", "code and chat go back")],
    "handoff": [
        ("handoff ID", "write it down"),
        ("handoff start ID", "go on in a fresh session"),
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
