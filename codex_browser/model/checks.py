"""Which commands are tests, linters or builds, and what a command's exit status really says."""

import re
from typing import Literal

from codex_browser.model.entries import CallStatus, ToolCall

Result = Literal["passed", "failed", "not run", "unknown"]

_LONGEST_COMMAND = 2000
_CHECK = re.compile(
    r"(?:^|[;&|(\n]|\brun|\bnpx|\bexec|\s-m|=\S*|\btimeout \d+\w?)[^\S\n]*+(?:[\w.~-]*/)*"
    r"(?:pytest|unittest|tox|nox|mypy|pyright|ruff(?! format)|flake8|pylint|tsc|eslint|jest|vitest"
    r"|rspec|phpunit|ctest|shellcheck|playwright test|golangci-lint|pre-commit"
    r"|(?:npm|pnpm|yarn|bun|make|just|cargo|go|mvn|gradlew?|dotnet|swift|mix|rake|deno|bazel)"
    r" (?:run |-\S+ )*(?:test|check|lint|build|typecheck|vet|clippy|verify|nextest)"
    r"|(?:python3?|node|bash|sh) (?:-\w+ )*\S*test\S*\.\w+|[\w-]*tests?\.sh)\b"
)
_SEARCHER = r"(?:rg|[efz]?grep|git grep)(?:\.exe)?\s"
_SEARCH = re.compile(rf"[\s(]*+(?:\w++=\S*+\s++)*(?:\S*/)?{_SEARCHER}")
_SEARCH_IN_SCRIPT = re.compile(rf"""["'`|&;]\s*{_SEARCHER}""")
_REFUSAL = re.compile(
    r"rejected by (?:the )?user|reject command|\bRejected\(|rejected:|^exec_command failed"
)
_HERE_DOCUMENT = re.compile(r"""(?ms)<<-?\s*['"]?([A-Za-z_]\w*)['"]?([^\n]*).*?(?:^\t*\1$|\Z)""")
_QUOTED = re.compile(r"""(?s)(sh -\w*c\s+)?('[^']*'|"(?:\\.|[^"\\])*")|\\.|(?<!\S)#[^\n]*""")
_PIPE = re.compile(r"(?<!\|)\|(?!\|)")
_SEQUENCE = re.compile(r"[;\n]")
_ALTERNATIVE_OR_BACKGROUND = re.compile(r"\|\||(?<![&<>|])&(?![&>])")
_OPERATOR = re.compile(r"&&|[|;\n]")


def is_check(call: ToolCall) -> bool:
    return call.kind == "command" and bool(_CHECK.search(_syntax(call.title)[:_LONGEST_COMMAND]))


def result_of(call: ToolCall) -> Result:
    """Return a command's result. Only the check's own exit code makes it pass or fail."""
    if call.exit_code is None or call.exit_code < 0:
        return "not run" if _was_refused(call) else "unknown"
    if call.status in ("interrupted", "unfinished") or _hides_exit_code(call):
        return "unknown"
    return "passed" if call.exit_code == 0 or _found_nothing(call) else "failed"


def status_of(call: ToolCall) -> CallStatus:
    """Return the status to show and to count. A search that finds nothing has not failed."""
    return "ok" if call.status == "failed" and _found_nothing(call) else call.status


def failed_in_script(script: str, exit_code: int | None, output: str) -> bool:
    """Return whether a result that a script printed, of any of its commands, is a failure."""
    found_nothing = exit_code == 1 and not output.strip() and _SEARCH_IN_SCRIPT.search(script)
    return bool(exit_code) and not found_nothing


def _was_refused(call: ToolCall) -> bool:
    """Return whether a command was refused. The refusal stands in place of its output."""
    return call.status != "unfinished" and bool(_REFUSAL.search(call.output.partition("\n")[0]))


def _found_nothing(call: ToolCall) -> bool:
    """Return whether the exit code 1 is only that of `rg` or `grep` finding no match."""
    if call.kind != "command" or call.exit_code != 1:
        return False
    last_list = _SEQUENCE.split(_syntax(call.title))[-1]
    # After `&&` the search may never have run. What failed before it would have said so.
    if "&&" in last_list and (call.output.strip() or _CHECK.search(last_list[:_LONGEST_COMMAND])):
        return False
    return bool(_SEARCH.match(_OPERATOR.split(last_list)[-1]))


def _hides_exit_code(call: ToolCall) -> bool:
    """Return whether the exit code is that of what follows, as in `pytest | tail`."""
    command = _syntax(call.title)
    checks = list(_CHECK.finditer(command[:_LONGEST_COMMAND]))
    if not checks:
        return False
    # Success has to hold for every check, while one failure is enough.
    check = checks[0] if call.exit_code == 0 else checks[-1]
    before = command[: check.end()]
    after = command[check.end() :]
    return bool(
        _ALTERNATIVE_OR_BACKGROUND.search(after)
        or (_PIPE.search(after) and "pipefail" not in before)
        or (_SEQUENCE.search(after) and not re.search(r"\bset -\w*e", before))
    )


def _syntax(command: str) -> str:
    """Return the command without text that could be taken for operators or programs."""

    def without_text(match: re.Match[str]) -> str:
        shell, quoted = match.groups()
        if shell:
            return f"({_syntax(quoted[1:-1])})"
        return re.sub(r"[\s;&|()]", "_", quoted) if quoted else " "

    bare = _QUOTED.sub(without_text, _HERE_DOCUMENT.sub(r"\2", command))
    return re.sub(r"([&|])\s*\n", r"\1 ", bare).strip("; \t\n")
