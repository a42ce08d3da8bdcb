"""What a shell command can have done, going by its text."""

import re

_READERS = re.compile(
    r"\s*(cat|ls|rg|grep|head|tail|wc|pwd|nl|tree|which|cd|echo|sed -n"
    r"|git (status|diff|log|show))\b"
)
_REDIRECTS_OR_SUBSTITUTES = re.compile(r">(?!&|\s*/dev/null)|\$\(|`")
_SEPARATOR = re.compile(r"&&|\|\||[|;\n]")
_QUOTED = re.compile(r"""\"[^"$`]*"|'[^']*'""")
_GIT = re.compile(r"\bgit\b")
_COMMITTING_VERB = re.compile(r"\b(commit|merge|cherry-pick|revert|rebase|am|pull)\b")
# Programs that only pass text on, and git, which needs one of the verbs above to commit.
_PRINTERS = re.compile(
    r"\s*(sudo\s+)?(git|[zb]?cat|bat|less|more|tac|tee|sed|awk|cut|sort|uniq|jq|printf|[ezf]grep"
    r"|diff|curl|wget|journalctl|sleep|true|tmux|Get-Content|type)(\s|$)"
)
# As in `docker logs`, `gh run view --log` and `./show_log.sh`.
_MENTIONS_LOG = re.compile(r"(?<![a-z])logs?(?![a-z])")
# They change the history or the index, and leave the files as they are.
_BOOKKEEPING = re.compile(r"""\bgit (add|commit|push|fetch|tag|branch)\b("[^"]*"|[^;&|\n])*""")
# They take the files that they name as input, unless they are told to fix them.
_RUNS_OR_CHECKS = re.compile(
    r"\s*((uv|poetry) run |npx )?(\./\S+\s*$|(python[\d.]*|node|ruby|bash|sh) (?!-[ce]? )"
    r"|(pytest|jest|vitest|mypy|eslint|tsc|ruff check|go (test|vet|run)|diff|stat|file)\b)"
)
_FIXES = re.compile(r"--(fix|write|in-place)\b|-m (black|isort|ruff format)\b")
# They write only caches, unless they are told to update something. A project's script may do more.
_TESTS_OR_LINTS = re.compile(
    r"\s*((uv|poetry) run |npx )?(\S*/)?(python[\d.]* -m )?"
    r"(pytest|unittest|jest|vitest|rspec|mypy|pyright|flake8|pylint|eslint|shellcheck|ruff check"
    r"|(go|cargo|npm|pnpm|yarn|make) test|go vet|cargo (check|clippy))(\s|$)"
)
_UPDATES = re.compile(r"(?i)\s-u\b|[\s-](fix|update|write|regen|record|snapshot|add-noqa)")


def only_reads(command: str) -> bool:
    """Return whether the command is known to change no file."""
    if _REDIRECTS_OR_SUBSTITUTES.search(command):
        return False
    return all(_READERS.match(part) for part in _parts(command))


def may_edit(command: str) -> bool:
    """Return whether the command can have changed a file of the working tree."""
    rest = _BOOKKEEPING.sub("", _QUOTED.sub("''", command))
    if _REDIRECTS_OR_SUBSTITUTES.search(rest):
        return True
    return not all(_READERS.match(part) or _only_checks(part) for part in _parts(rest))


def _only_checks(part: str) -> bool:
    return bool(_TESTS_OR_LINTS.match(part)) and not _UPDATES.search(part)


def names_file(command: str, path: str) -> bool:
    """Return whether the last part of a path stands in the command as a name of its own."""
    name = path.rpartition("/")[2]
    if name not in command:
        return False
    return bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-]|\.\w)", command))


def may_write_to(command: str, path: str) -> bool:
    """Return whether the command names the file in a part that does more than read or run it."""
    if not names_file(command, path):
        return False
    for part in _parts(_BOOKKEEPING.sub("", command)):
        _, redirects, target = part.rpartition(">")
        if redirects and names_file(target, path):
            return True
        only_uses = _READERS.match(part) or _RUNS_OR_CHECKS.match(part)
        if names_file(part, path) and (not only_uses or _FIXES.search(part)):
            return True
    return False


def count_git_commits(command: str) -> int:
    """Count the runs of git in the command that can make a commit."""
    count = 0
    for part in re.split(r"[|;&\n]", command):
        git = _GIT.search(part)
        if git and _COMMITTING_VERB.search(part, git.end()):
            count += 1
    return count


def may_commit(command: str) -> bool:
    """Return whether the command can have made a commit. An unknown program can."""
    for part in _parts(command):
        if _READERS.match(part) and not _REDIRECTS_OR_SUBSTITUTES.search(part):
            continue
        if count_git_commits(part):
            return True
        if not (_READERS.match(part) or _PRINTERS.match(part) or _asks_for_log(part)):
            return True
    return False


def _asks_for_log(part: str) -> bool:
    words = _QUOTED.sub("", part).partition(">")[0]
    return bool(_MENTIONS_LOG.search(words)) and "commit" not in words


def _parts(command: str) -> list[str]:
    """Split a command into its programs. A separator within plain quotes does not count."""
    unquoted = _QUOTED.sub(lambda quoted: _SEPARATOR.sub(" ", quoted[0]), command)
    return [part for part in _SEPARATOR.split(unquoted) if part.strip()]
