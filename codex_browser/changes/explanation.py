"""Explains a line, a file or a commit by the conversation that wrote it."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache

from msgspec import Struct

from codex_browser.base.display import first_few, one_line, short_id
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import current_directory, full_path
from codex_browser.changes import blame
from codex_browser.changes.git import GitError, Repository, open_repository
from codex_browser.changes.why import MOST_TIMELINES, Cause, Inquiry, Lead
from codex_browser.masking.secrets import mask
from codex_browser.model import Entry, Session, ToolCall, answer_of, prompt_of, public_json
from codex_browser.model.shell import may_edit, names_file
from codex_browser.search.open_homes import OpenHomes, with_sound_index
from codex_browser.search.searcher import Search
from codex_browser.search.tokenizer import fold, split

CUT_SHORT = f"Only the {MOST_TIMELINES} likeliest sessions were looked into. Ask about one line."
# As compilers and editors write it, with or without a column.
_LOCATION = re.compile(r"(.+?):([0-9]{1,9})(?::[0-9]{1,9})?:?")
_QUERY_PREFIX = "why:"
_PROBED_WORDS = 4
_PROBED_DIRECTORIES = 5
_PROBED_FILES = 5
_PROBED_SESSIONS = 20
_PROBED_HITS = 8
_LISTED_LEADS = 3
_LONGEST_COMMAND = 100

Location = tuple[str, int | None]  # a path, and a line


class Explanation(Struct, frozen=True):
    subject: str  # in words: a line, a file or a commit
    repository: str
    query: str  # that asks the same of the search box, in the repository
    causes: Sequence[Cause]
    is_cut_short: bool
    leads: Sequence[Lead]  # where there is no cause
    is_nobodys: bool  # every session was ruled out

    @property
    def by_session(self) -> dict[str, Cause]:
        """The most direct cause in each."""
        firsts: dict[str, Cause] = {}
        for cause in self.causes:
            firsts.setdefault(cause.session.id, cause)
        return firsts

    @property
    def likely_sessions(self) -> list[str]:
        """The ids of those with an unrecorded command that names the file."""
        return list(dict.fromkeys(lead.session.id for lead in self.leads if lead.names_file))

    @property
    def verdict(self) -> str:
        """One sentence for when there is no cause."""
        if self.is_nobodys:
            return f"No session wrote {self.subject}."
        return f"It is not known who wrote {self.subject}."

    @property
    def doubts(self) -> list[str]:
        """The lines that follow the verdict: why it is not known, and where to look."""
        if self.is_nobodys:
            return []
        naming = [lead for lead in self.leads if lead.names_file]
        leads = (naming or self.leads)[:_LISTED_LEADS]
        if not leads:
            return ["No recorded edit has it, but a shell command may have made it."]
        reason = "No checkpoint recorded what these shell commands changed:"
        return [reason, *map(_lead_line, leads)]


def _lead_line(lead: Lead) -> str:
    command = one_line(mask(lead.command), _LONGEST_COMMAND)
    return f"  {short_id(lead.session.id)} turn {lead.turn.number}: {command}"


def explain(homes: OpenHomes, target: str, directory: str | None = None) -> Explanation:
    """Explain a FILE, a FILE:LINE or a commit. `directory` is where it is, if not here."""
    directory = full_path(directory or current_directory())
    if not os.path.isdir(directory):
        raise BrowserError(f"There is no directory {directory}.")
    commit = None
    if location := _locate(target, [directory]):
        path, line = location
        repository = open_repository(os.path.dirname(path))
        name = os.path.relpath(path, repository.root)
        files = [blame.blamed_file(repository, name, line)]
        subject = f"{name}:{line}" if line else name
        query = subject if line else _QUERY_PREFIX + name
    else:
        repository = open_repository(directory)
        if "\0" in target or not (commit := blame.find_commit(repository, target)):
            return explain(homes, _with_folders(repository, target, directory))
        files = blame.files_of_commit(repository, commit)
        subject = f"commit {commit.commit!s:.8}"
        query = f"{_QUERY_PREFIX}{commit.commit}"

    def inquire() -> Explanation:
        inquiry = Inquiry(homes.library, repository, files, commit)
        causes = inquiry.causes(_word_test(homes, files), _editing_turns(homes, files))
        return Explanation(
            subject=subject,
            repository=repository.root,
            query=query,
            causes=causes,
            is_cut_short=inquiry.is_cut_short,
            leads=[] if causes else inquiry.leads(),
            is_nobodys=not causes and inquiry.rules_out_everyone(),
        )

    return with_sound_index(homes, inquire)


def explain_query(homes: OpenHomes, query: str) -> Explanation | None:
    """Explain a query that is only `why:TARGET`, or the `path:line` of a file that exists."""
    text = query.strip()
    target = text.removeprefix(_QUERY_PREFIX)
    has_prefix = target != text
    if not target or not (has_prefix or _LOCATION.fullmatch(text)):
        return None
    location = _locate(target, _likely_directories(homes))
    if location is None and not has_prefix:
        location = _locate_changed(homes, target)
        if location is None:
            return None
    try:
        return explain(homes, _spelled(location) if location else target)
    except BrowserError:  # it may only look like one, so it is searched for
        return None


def _likely_directories(homes: OpenHomes) -> list[str]:
    latest_first = sorted(homes.sessions.values(), key=lambda session: -session.updated_at)
    directories = [session.cwd for session in latest_first if session.cwd]
    return list(dict.fromkeys([current_directory(), *directories]))


def _readings(target: str) -> list[Location]:
    """Return the ways to read a target: as a name alone, and as a name and a line."""
    readings: list[Location] = [(target, None)]
    if match := _LOCATION.fullmatch(target):
        readings.append((match[1], int(match[2])))
    return readings


def _spelled(location: Location) -> str:
    path, line = location
    return path if line is None else f"{path}:{line}"


def _locate(target: str, directories: Sequence[str]) -> Location | None:
    """Return the real path and the line, from the first directory that has such a file."""
    for directory in directories:
        for name, line in _readings(target):
            if os.path.isfile(path := os.path.join(directory, os.path.expanduser(name))):
                return os.path.realpath(path), line
    return None


def _with_folders(repository: Repository, target: str, directory: str) -> str:
    """Return `target` with its file's full path. Raise unless exactly one file can be meant."""
    name, line = _readings(target)[-1]
    if not (paths := blame.files_ending_in(repository, name)):
        raise BrowserError(f"“{target}” is neither a file in {directory} nor a commit there.")
    if len(paths) > 1:
        names = first_few([f"  {os.path.relpath(path, directory)}" for path in paths])
        raise BrowserError("\n".join([f"“{name}” fits several files. Name one:", *names]))
    return _spelled((paths[0], line))


def _locate_changed(homes: OpenHomes, target: str) -> Location | None:
    """Locate a name that lacks its folders, in a directory where a session changed such a file."""
    name, line = _readings(target)[-1]
    if not re.fullmatch(r"[\w./-]+", name):
        return None
    changers = homes.searcher.search(f"file:{name}").candidates
    latest_first = sorted(changers, key=lambda session: -session.updated_at)
    directories = list(dict.fromkeys(session.cwd for session in latest_first if session.cwd))
    directories.sort(key=lambda directory: directory != current_directory())
    for directory in directories[:_PROBED_DIRECTORIES]:
        with suppress(GitError):
            if paths := blame.files_ending_in(open_repository(directory), name):
                return (paths[0], line) if len(paths) == 1 else None
    return None


def _word_test(homes: OpenHomes, files: Sequence[blame.File]) -> Callable[[Session], bool]:
    """Return a test of whether a session's patches have the words of the one line in question.

    A line without any, such as a brace, goes by its nearest neighbours that have some. With several
    lines in question, every session passes.
    """
    wanted = [(file, position) for file in files for position in file.wanted]
    if len(wanted) != 1:
        return lambda _: True
    ((file, position),) = wanted
    sides = file.lines[position::-1], file.lines[position:]
    queries = {next(filter(None, map(_words_query, side)), "") for side in sides} - {""}
    having = {
        session.id for query in queries for session in homes.searcher.search(query).candidates
    }
    return lambda session: session.id in having or not queries


def _editing_turns(homes: OpenHomes, files: Sequence[blame.File]) -> Callable[[Session], set[int]]:
    """Return a function that finds a session's turns whose commands may edit one of the files."""
    names = [os.path.basename(file.path) for file in files[:_PROBED_FILES]]
    remaining = _PROBED_SESSIONS

    @cache
    def search_for(name: str) -> tuple[Search, set[str]]:
        phrase = " ".join(split(fold(name)))
        search = homes.searcher.search(f'in:command "{phrase}"')
        return search, {session.id for session in search.candidates}

    def edits(entry: Entry, name: str) -> bool:
        if not isinstance(entry, ToolCall) or entry.kind not in ("command", "script"):
            return False
        command = entry.input if entry.kind == "script" else entry.title
        return names_file(command, name) and may_edit(command)

    def turns_in(session: Session) -> set[int]:
        nonlocal remaining
        numbers: set[int] = set()
        for name in names:
            search, having = search_for(name)
            if session.id not in having or not remaining:
                continue
            remaining -= 1
            with suppress(BrowserError):  # the list says what is wrong with it
                transcript = homes.transcript(session)
                for hit in search.hits(session, _PROBED_HITS):
                    if hit.turn is None:
                        continue
                    entries = transcript.entries(transcript.spot(hit.turn, hit.passage).passage)
                    if any(edits(entry, name) for entry in entries):
                        numbers.add(hit.turn)
        return numbers

    return turns_in


def _words_query(line: str) -> str:
    words = {word for word in split(fold(line)) if word.isalnum() and 2 < len(word) < 30}
    longest = sorted(words, key=lambda word: (-len(word), word))[:_PROBED_WORDS]
    return " ".join(["in:patch", *(f'"{word}"' for word in longest)]) if longest else ""


def conversation(cause: Cause) -> tuple[str | None, str | None]:
    """Return what was asked, and how the agent explained itself."""
    ((_, entries),) = cause.transcript.read([cause.turn])
    return prompt_of(entries), answer_of(entries)


def causes_json(explanation: Explanation) -> Iterator[public_json.Json]:
    for cause in explanation.causes:
        prompt, answer = conversation(cause)
        yield {
            "session": public_json.summary(cause.session),
            "turn": cause.turn.number,
            "prompt": prompt,
            "answer": answer,
            "commit": cause.commit,
            "exact": cause.exact,
            "role": cause.role,
            "lines": cause.lines,
        }
