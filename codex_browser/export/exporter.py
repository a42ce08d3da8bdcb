"""Exporting a session as Markdown, HTML or JSON, and finding the secrets in sessions."""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import orjson
from msgspec import Struct

from codex_browser.base.display import short_id
from codex_browser.base.errors import BrowserError, UsageError
from codex_browser.base.files import create_file, full_path, replace_file, same_file, slug
from codex_browser.changes.diffs import combine
from codex_browser.changes.steps import certainty_of
from codex_browser.changes.timeline import open_timeline, steps_of
from codex_browser.export.document import ChangedFile, Document, NetChange
from codex_browser.export.markdown import markdown
from codex_browser.masking.secrets import Finding, masked, secrets_in
from codex_browser.model import Session, public_json
from codex_browser.search.open_homes import OpenHomes
from codex_browser.sources.registry import open_source

FORMATS = ("md", "html", "json")


def format_of(path: str) -> str:
    """Return the format that a file's name implies."""
    name = os.path.splitext(path)[1].removeprefix(".")
    if name not in (*FORMATS, "txt", ""):
        raise UsageError(f"There is no .{name} export. Choose a --format: md, html or json.")
    return name if name in FORMATS else "md"


def file_stem(document: Document) -> str:
    return f"{slug(document.session.title, 'session')}-{short_id(document.session.id)}"


def render(homes: OpenHomes, document: Document, format_name: str) -> Iterator[str]:
    if format_name == "json":
        return as_json(document, with_entries=True)
    if format_name == "md":
        return markdown(document)
    from codex_browser.export.html_page import page  # only HTML needs Jinja2

    return page(document, _net_change(homes, document))


def _net_change(homes: OpenHomes, document: Document) -> NetChange:
    """Return the net change and the commits of the exported turns. A chat has no diffs."""
    is_chat = document.detail == "chat"
    passages = (passage for turn in document.turns for passage in turn.passages)
    if is_chat and not any(passage.doubtful_commits for passage in passages):
        return NetChange()
    with open_timeline(homes.library, document.transcript) as timeline:
        steps = [step for _, step in steps_of(timeline, document.turns) if step.turn]
        is_whole = len(steps) == len(timeline.turns)
        net = timeline.net if is_whole else combine(f for step in steps for f in step.files)
    files = [ChangedFile(file.title, file.hunks, file.counts) for file in net]
    commits = {step.turn.number: step.commit_ids for step in steps if step.turn}
    return NetChange([] if is_chat else files, certainty_of(steps), commits)


def as_json(document: Document, with_entries: bool = False) -> Iterator[str]:
    """Yield the JSON a turn at a time, so that no session is too large."""
    transcript = document.transcript
    head = public_json.summary(document.session) | {
        "goal": public_json.goal(masked(transcript.goal) if document.masking else transcript.goal),
        "context": public_json.context(transcript.agent, document.turns),
        "masked": document.masking,
    }
    yield orjson.dumps(head).decode().removesuffix("}") + ',"turns":['
    for position, (turn, entries) in enumerate(document.read()):
        more = {"entries": [public_json.entry(entry) for entry in entries]} if with_entries else {}
        yield ",\n" if position else "\n"
        yield orjson.dumps(public_json.turn(turn, entries) | more).decode()
    yield "\n]}\n"


def save(
    homes: OpenHomes, document: Document, format_name: str, path: str, overwrite: bool = False
) -> str:
    """Write an export and return its path.

    Raise FileInTheWayError rather than overwrite unasked.
    """
    path = full_path(path)
    if os.path.isdir(path):
        path = os.path.join(path, f"{file_stem(document)}.{format_name}")
    if os.path.isfile(path) and _holds_sessions(homes, path):
        raise BrowserError(f"{path} is a session's own file. Export to another.")
    return write_export(render(homes, document, format_name), path, overwrite)


def _holds_sessions(homes: OpenHomes, path: str) -> bool:
    for home in (*homes.scope.homes, *homes.scope.others):
        data = Path(home.data)
        ours = chain(data.glob("trash/**/*"), data.glob("kept/**/*"))
        if open_source(home).stores(path) or any(same_file(path, file) for file in ours):
            return True
    return False


class Exposure(Struct, frozen=True):
    session: Session  # masked
    findings: Sequence[Finding]

    def as_json(self) -> public_json.Json:
        secrets = [
            {"turn": finding.turn, "kind": finding.kind, "masked": finding.masked}
            for finding in self.findings
        ]
        return public_json.summary(self.session) | {"secrets": secrets}


def exposures(
    homes: OpenHomes, sessions: Sequence[Session], progress: Callable[[int, int], object]
) -> Iterator[Exposure]:
    """Yield the sessions that hold likely secrets, last active first."""
    for position, session in enumerate(sorted(sessions, key=lambda listed: -listed.updated_at)):
        progress(position, len(sessions))
        try:
            if findings := list(secrets_in(homes.transcript(session))):
                yield Exposure(masked(session), findings)
        except BrowserError as error:
            homes.observer.warn(str(error))


class FileInTheWayError(BrowserError):
    """The caller can ask whether to overwrite it."""


def write_export(pieces: Iterable[str], path: str, overwrite: bool = False) -> str:
    data = map(str.encode, pieces)
    try:
        if not (overwrite and os.path.lexists(path)):
            create_file(path, data)
        elif _is_only_name(path):
            replace_file(path, data)
        else:
            _write_through(path, data)
    except FileExistsError:
        raise FileInTheWayError(f"{path} already exists.") from None
    except OSError as error:
        raise BrowserError(f"Cannot write {path}: {error.strerror}.") from error
    return path


def _is_only_name(path: str) -> bool:
    """Return whether a path is a plain file with no other link.

    Renaming over anything else would cut a link, or make a plain file of a pipe or device.
    """
    status = os.lstat(path)
    return stat.S_ISREG(status.st_mode) and status.st_nlink == 1


def _write_through(path: str, data: Iterable[bytes]) -> None:
    # The export is finished first, so that a failure to read the session leaves the target whole.
    with tempfile.TemporaryFile() as finished:
        finished.writelines(data)
        finished.seek(0)
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as target:
            shutil.copyfileobj(finished, target)
