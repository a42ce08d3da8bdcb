"""Reading and launching Gemini CLI's sessions. Each is one file, in its project's folder.

Early releases rewrite one JSON object. Later ones append JSONL, in which a message replaces an
earlier one with its id. `$set.messages` and `$patch` say what the model sees, not what happened,
so they are not applied.
"""

import hashlib
import os
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import orjson
from msgspec.structs import replace

from codex_browser.base.files import current_directory, same_file
from codex_browser.base.ids import valid_id
from codex_browser.model import (
    CallStatus,
    FileChange,
    Passage,
    Role,
    Session,
    ToolCall,
    Turn,
    Unit,
    Usage,
)
from codex_browser.model.entries import hunks_in
from codex_browser.sources.abilities import Launcher, as_plain_text, own_directory
from codex_browser.sources.agent_command import Launch
from codex_browser.sources.gemini import HOME_VARIABLE
from codex_browser.sources.json_values import (
    MAX_RECORD_BYTES,
    Json,
    image_placeholder,
    integer,
    mapping,
    objects,
    parse_object,
    parse_time,
    text,
)
from codex_browser.sources.jsonl import open_jsonl
from codex_browser.sources.jsonl_source import JsonlSource, SimpleLauncher
from codex_browser.sources.logs import (
    FileLog,
    JsonLog,
    Log,
    Record,
    SessionInfo,
    Translator,
    locator_of,
)
from codex_browser.sources.own_worktrees import SettingsFiles
from codex_browser.sources.passages import PassageBuilder
from codex_browser.sources.protocol import (
    Arrangement,
    Finder,
    Listing,
    Outline,
    UnableError,
    unknown_format,
)
from codex_browser.sources.tools import MCP_PREFIX, tool_call

_PROJECT_ROOT = ".project_root"
_INJECTED = ("<session_context>", "<hook_context>", "<loaded_context>", "System: Please continue.")
_SUMMARY_ACCEPTED = "Got it. Thanks for"
_FILLER = "[The previous response was interrupted"
_IMPORTED = "Imported session from "
_COPYING_SECONDS = 2  # within which a compaction writes its copies of the turns that it keeps
_USER_COMMAND = re.compile(
    r"I ran the following shell command:\n```sh\n(.*?)\n```\n\n[^\n]*\n```\n(.*)\n```", re.DOTALL
)
_USER_COMMAND_FAILED = re.compile(r"Command exited with code (-?\d{1,10})\.\n?")
_SAVED_OUTPUT = re.compile(
    r"Output too large\..*?[\\/]tool-outputs[\\/](session-[\w-]+)[\\/](\w[\w.-]*)\n"
)
_SHELL_TRAILER = ("Process Group PGID", "Background PIDs", "Signal", "Exit Code")  # from the end
_STATUSES: dict[str, CallStatus] = {"success": "ok", "error": "failed", "cancelled": "interrupted"}


class _JsonlLog(FileLog):
    """Joins a compaction's summary and its copies of the kept turns into one record."""

    def records(self, start: int = 0, end: int = sys.maxsize) -> Iterator[Record]:
        held = None  # a user's message, until the next one shows whether it is a summary
        is_summary = False
        for record in super().records(start, end):
            body = record.body or {}
            if held and held.body:
                if not is_summary and _accepts_summary(body):
                    is_summary = True
                    held = replace(held, body=held.body | {"type": "summary"})
                only_time = list(mapping(body.get("$set"))) == ["lastUpdated"]
                if only_time or (is_summary and _is_copy(body, held.body or {})):
                    held = replace(held, end=record.end, size=held.size + record.size)
                    continue
                yield held
            is_summary = False
            held = record if body.get("type") == "user" else None
            if held is None:
                yield record
        if held:
            yield held


def _accepts_summary(message: Json) -> bool:
    if message.get("type") != "gemini" or message.get("tokens") or message.get("model"):
        return False
    return _text_of(message).startswith(_SUMMARY_ACCEPTED)


def _is_copy(message: Json, summary: Json) -> bool:
    if message.get("type") not in ("user", "gemini") or message.get("tokens"):
        return False
    written = parse_time(message.get("timestamp")) or 0
    return written - (parse_time(summary.get("timestamp")) or 0) < _COPYING_SECONDS


class GeminiTranslator(Translator):
    def __init__(self, info: SessionInfo, out: PassageBuilder, turn: int, unit: Unit) -> None:
        super().__init__(info, out, turn)
        self._is_subagent = _parent_of(unit) is not None
        self._project = _project_of(unit.path, self._is_subagent)
        self._seen: dict[str, None] = {}  # the ids of the messages, in order
        self._rewinds: list[str] = []
        self._summary = ""  # of a compaction whose mark is still to come
        self._awaits_mark = False

    def starts_turn(self, record: Json) -> bool:
        if record.get("type") != "user" or record.get("id") in self._seen:
            return record.get("type") == "gemini" and not self.turn
        is_command = _USER_COMMAND.fullmatch(_text_of(record))
        return not self.turn if is_command else self._is_prompt(record)

    def starts_reply(self, record: Json) -> bool:
        return record.get("type") == "gemini" and record.get("id") not in self._seen

    def translate(self, record: Json) -> None:
        if "$set" in record:
            self._read_header(record["$set"])
        elif "$rewindTo" in record:
            self._rewinds.append(text(record["$rewindTo"]))
        elif "type" in record:
            self._add_message(record)
        elif "sessionId" in record:
            self._read_header(record)
        elif "$patch" not in record:
            self.out.notice("unknown", next(iter(record), "{}"))

    def look_up(self, ends_turn: bool) -> Any:
        if self.out.skipped or self.out.entries:
            self.info.extra["used"] = True
        return {"messages": list(map(_short, self._seen)), "rewinds": self._rewinds}

    def _read_header(self, header: Json) -> None:
        info = self.info
        info.id = info.id or valid_id(header.get("sessionId"))
        info.created_at = info.created_at or parse_time(header.get("startTime"))
        if "summary" in header and not self._is_subagent:  # a subagent's is its result
            info.title = text(header["summary"])
        messages = objects(header.get("messages"))
        for summary, reply in pairwise(messages):
            if _accepts_summary(reply):
                self._summary = _text_of(summary)

    def _add_message(self, message: Json) -> None:
        out = self.out
        kind = message["type"]
        message_id = text(message.get("id"))
        is_new = not message_id or message_id not in self._seen
        self._seen[message_id] = None
        out.time = parse_time(message.get("timestamp"))
        if kind == "user":
            self._add_user_message(message, is_new)
        elif kind == "gemini":
            # An earlier turn's reply may be written again, after this turn has begun.
            if not (out.time and out.started_at and out.time < out.started_at):
                self._add_reply(message)
        elif kind == "summary":
            out.notice("compaction", _text_of(message))
            self._awaits_mark = True
        elif kind in ("info", "warning", "error"):
            if is_new:
                self._add_notice(kind, _text_of(message))
        else:
            out.notice("unknown", text(kind))

    def _is_prompt(self, message: Json) -> bool:
        if any("functionResponse" in part for part in objects(message.get("content"))):
            return False
        if self._is_subagent:
            return not self.turn or not self.out.entries
        words = _prompt_in(message)
        is_under_way = self.out.started_at is not None and self.out.status == "unfinished"
        if is_under_way and words.endswith("</objective>"):  # a subagent's task, in 0.30
            return False
        return bool(words or _images_in(message)) and not words.lstrip().startswith(_INJECTED)

    def _add_user_message(self, message: Json, is_new: bool) -> None:
        out = self.out
        if command := _USER_COMMAND.fullmatch(_text_of(message)):
            if is_new:
                out.user_command("", _user_command(*map(_unescaped, command.groups())))
        elif self._is_prompt(message):
            words = _prompt_in(message)
            if self._is_subagent:  # what comes before its task is injected
                words = "".join(_texts_in(message.get("content"))[-1:])
            self._say(message, "prompt", words, _images_in(message))
            self.info.extra["used"] = True
            out.turn_id = valid_id(message.get("id"))
            out.work_at(out.time)
        elif self.turn:  # before the first turn there is only the folder's tree and GEMINI.md
            self._say(message, "context", _text_of(message))

    def _add_reply(self, message: Json) -> None:
        out = self.out
        words = _text_of(message)
        if not message.get("tokens") and words.startswith(_FILLER):
            return
        out.work_at(out.time)
        out.model = text(message.get("model")) or out.model
        thoughts = [_thought_text(thought) for thought in objects(message.get("thoughts"))]
        self._say(message, "reasoning", "\n\n".join(thoughts))
        self._say(message, "answer", words)
        calls = objects(message.get("toolCalls"))
        if calls and out.status != "interrupted":
            out.status = "unfinished"
        elif words and not calls:
            out.status = "completed"
        for call in calls:
            self._add_call(message, call)
        tokens = mapping(message.get("tokens"))
        usage = Usage(
            out.model,
            input=integer(tokens.get("input")) or 0,
            cached=integer(tokens.get("cached")) or 0,
            output=(integer(tokens.get("output")) or 0) + (integer(tokens.get("thoughts")) or 0),
            request=text(message.get("id")),
        )
        out.count(usage)
        out.measure_context(usage.input)

    def _add_call(self, message: Json, recorded: Json) -> None:
        out = self.out
        name = text(recorded.get("name"))
        if name == "complete_task" and recorded.get("status") != "error":  # a subagent's answer
            self._say(message, "answer", _answer_in(mapping(recorded.get("args"))))
            out.status = "completed"
            return
        call_id = f"{message.get('id')} {recorded.get('id')}"
        if call_id not in out.calls:
            if name.startswith("mcp_"):
                name = MCP_PREFIX + name.removeprefix("mcp_").replace("_", "__", 1)
            out.call(call_id, tool_call(name, recorded.get("args"), out.cwd))
        call = out.called(call_id)
        status = _STATUSES.get(text(recorded.get("status")))
        if status and call.status == "unfinished":
            call = call._replace(status=status, output=self._output_of(recorded))
            out.result(call_id, _with_details(call, recorded))
            out.work_at(parse_time(recorded.get("timestamp")) or out.time)

    def _output_of(self, call: Json) -> str:
        """Return a call's output, from the file that has all of it if it was too long."""
        texts = []
        for part in objects(call.get("result")):
            response = mapping(mapping(part.get("functionResponse")).get("response"))
            texts.append(text(response.get("output")) or text(response.get("error")))
            texts.append(text(part.get("text")))
        output = "\n".join(filter(None, texts))
        if saved := _SAVED_OUTPUT.match(output):
            path = self._project / "tool-outputs" / saved[1] / saved[2]
            with suppress(OSError):
                if path.is_file() and path.stat().st_size < MAX_RECORD_BYTES:
                    with open_jsonl(str(path)) as file:  # our copy of it may be packed
                        output = file.read().decode(errors="replace")
        output = output.removesuffix("\n</untrusted_context>")
        return output.replace("<untrusted_context>\n", "", 1)

    def _add_notice(self, kind: str, words: str) -> None:
        out = self.out
        if kind == "error":
            out.fail(words)
        elif words == "Request cancelled.":
            out.interrupt()
        elif words.startswith(_IMPORTED):
            self.info.forked_from = re.split(r"[\\/]", words)[-1]
            self.info.forked_at = out.time
        elif kind == "info" and not words:  # the mark of a compaction
            if not self._awaits_mark:
                out.notice("compaction", self._summary)
            self._awaits_mark = False

    def _say(self, message: Json, role: Role, words: str, images: Sequence[str] = ()) -> None:
        self.out.restate(text(message.get("id")), role, words, images)


def _short(message_id: str) -> int:
    return zlib.crc32(message_id.encode())


def _texts_in(content: object) -> list[str]:
    if isinstance(content, str):
        return [content]
    parts = [part for part in objects(content) if not part.get("thought")]
    return [part["text"] for part in parts if text(part.get("text"))]


def _text_of(message: Json) -> str:
    return "".join(_texts_in(message.get("content")))


def _prompt_in(message: Json) -> str:
    """Return what was typed, without attached files or what a hook added."""
    texts = _texts_in(message.get("displayContent") or message.get("content"))
    typed = [part for part in texts if not part.lstrip().startswith("<hook_context>")]
    return "".join(typed).partition("\n--- Content from referenced files ---")[0]


def _images_in(message: Json) -> list[str]:
    files = [mapping(part.get("inlineData")) for part in objects(message.get("content"))]
    return [image_placeholder(file.get("mimeType"), file.get("data")) for file in files if file]


def _thought_text(thought: Json) -> str:
    return "\n".join(filter(None, [text(thought.get("subject")), text(thought.get("description"))]))


def _answer_in(arguments: object) -> str:
    """Return a subagent's result: the text that it wraps, or else its JSON."""
    while isinstance(arguments, dict) and len(arguments) == 1:
        (arguments,) = arguments.values()
    return text(arguments) or orjson.dumps(arguments, option=orjson.OPT_INDENT_2).decode()


def _user_command(command: str, output: str) -> ToolCall:
    call = ToolCall("command", command, "ok", output=output)
    if failure := _USER_COMMAND_FAILED.match(output):
        rest = output[failure.end() :]
        return call._replace(status="failed", exit_code=int(failure[1]), output=rest)
    if output.startswith(("Command was cancelled.", "Command terminated by signal")):
        return call._replace(status="interrupted")
    return call


def _unescaped(words: str) -> str:
    return re.sub(r"\\([\\`])", r"\1", words)


def _with_details(call: ToolCall, recorded: Json) -> ToolCall:
    if call.kind == "command":
        return _with_exit_code(call)
    display = mapping(recorded.get("resultDisplay"))
    if len(call.changes) == 1 and "newContent" in display:
        path = text(display.get("filePath")) or call.changes[0].path
        if display.get("isNewFile", display.get("originalContent") is None):
            return call._replace(changes=[FileChange(path, "A", text(display["newContent"]))])
        if hunks := hunks_in(text(display.get("fileDiff"))):
            return call._replace(changes=[FileChange(path, "M", hunks)])
    return call._replace(agent=valid_id(recorded.get("agentId")))


def _with_exit_code(call: ToolCall) -> ToolCall:
    """Take the exit code from the lines after the output, since the status is success anyway."""
    notice, marker, output = f"\n{call.output}".partition("\nOutput: ")
    if not marker or call.status == "interrupted":
        return call
    trailer = {}
    for label in _SHELL_TRAILER:
        rest, _, last_line = output.rpartition("\n")
        if rest and last_line.startswith(f"{label}: "):
            trailer[label] = last_line.removeprefix(f"{label}: ")
            output = rest
    output = "" if output == "(empty)" else output
    call = call._replace(output=f"{notice}\n{output}".lstrip("\n") if notice else output)
    if trailer.get("Signal", "(none)") != "(none)":
        return call._replace(status="failed")
    exit_code = trailer.get("Exit Code", "0" if call.status == "ok" else "")
    if not re.fullmatch(r"-?\d{1,10}", exit_code):
        return call
    return call._replace(exit_code=int(exit_code), status="failed" if int(exit_code) else "ok")


class GeminiLauncher(SimpleLauncher):
    """Its plan mode is no read-only start, since the person's own policies override it.

    A resume takes no prompt, since Gemini CLI would send that without the session's history.
    """

    settings_files = SettingsFiles((".gemini/settings.json", ".gemini/policies"))
    # 0.58 leaves an empty file with the session's id, and its next start deletes both.
    resume_risks_session = True
    prompt_option = "--prompt-interactive"
    why_no_fork = "Gemini CLI forks only a whole session, as it opens."

    def resume(self, session: Session, directory: str | None, arguments: Sequence[str]) -> Launch:
        if session.subagent:
            raise UnableError("Gemini CLI does not open a subagent. Open its parent instead.")
        directory = own_directory(self._home, session, directory)
        return self._launch(directory, ["--resume", session.id, *arguments])

    def fork_on_launch(
        self, session: Session, directory: str | None, arguments: Sequence[str]
    ) -> Launch | None:
        directory = directory or session.cwd or current_directory()
        return self._launch(directory, ["--session-file", session.files[0], *arguments])

    def as_text(self, prompt: str) -> str:
        # It attaches the file that any `@` names, unless a backslash comes before.
        return re.sub(r"(?<!\\)@", r"\\@", as_plain_text(prompt))

    def _launch(self, directory: str, arguments: Sequence[str]) -> Launch:
        parent, name = os.path.split(self._home.path)
        if name != ".gemini":
            raise UnableError(f"Gemini CLI opens only a home named .gemini, not {self._home.path}.")
        is_usual = same_file(parent, os.path.expanduser("~"))
        variables = {HOME_VARIABLE: None if is_usual else parent}
        return Launch(self._home, directory, arguments, variables)


class GeminiSource(JsonlSource):
    folder = "tmp"
    patterns = ("*/chats/session-*.json", "*/chats/*.jsonl", "*/chats/*/*.jsonl")
    leftovers = "logs.json and shell_history in the project's folder, and forks that copied it"
    sweeps = True

    def units(self) -> Listing:
        listing = super().units()
        if os.path.isdir(successor := self.home / "antigravity-cli"):
            problem = unknown_format(successor, "Antigravity CLI")
            return replace(listing, problems=[*listing.problems, problem])
        return listing

    @contextmanager
    def open_log(self, unit: Unit) -> Iterator[Log]:
        if unit.path.endswith(".json"):
            yield JsonLog(unit.path, "messages")
        else:
            with open_jsonl(unit.path) as stream:
                yield _JsonlLog(stream, unit.path)

    def translator(self, unit: Unit, log: Log, info: SessionInfo, passage: Passage) -> Translator:
        return GeminiTranslator(info, PassageBuilder(info.cwd), passage.turn, unit)

    def read_header(self, unit: Unit, log: Log, info: SessionInfo) -> None:
        info.parent = _parent_of(unit)
        info.cwd = self._directory_of(unit) or info.cwd

    def _directory_of(self, unit: Unit) -> str | None:
        """Return the directory that a session ran in, which only its project's folder names."""
        slug = Path(unit.key).parts[0]
        beside = _project_of(unit.path, _parent_of(unit) is not None)  # may be among our copies
        for project in (beside, Path(self.home.path, self.folder, slug)):
            with suppress(OSError, ValueError):
                return (project / _PROJECT_ROOT).read_text("utf-8").strip("\r\n")
        with suppress(OSError):
            listed = parse_object(Path(self.home / "projects.json").read_bytes()) or {}
            for directory, name in mapping(listed.get("projects")).items():
                # Early releases named the folder by a hash of the directory.
                if slug in (name, hashlib.sha256(directory.encode()).hexdigest()):
                    return directory
        return None

    def session_id(self, unit: Unit, info: SessionInfo) -> str | None:
        """Return a file's session id. Each start writes a file, but an unused one is no session."""
        return super().session_id(unit, info) if info.extra.get("used") else None

    def arrange(self, own: Sequence[Outline], find: Finder) -> Arrangement:
        # A resume copies a JSON file into JSONL, which is smaller, and goes on only there.
        newest = max(own, key=_progress)
        arranged = super().arrange([newest], find)
        session = arranged.session._replace(
            files=list(dict.fromkeys(outline.unit.path for outline in (newest, *own))),
            bytes=sum(outline.unit.size for outline in own),
        )
        turns = _with_rewinds(arranged.turns)
        readings = [turn.gauge_reading for turn in turns if turn.gauge_reading and not turn.undone]
        tokens = readings[-1].tokens if readings else None
        return Arrangement(session._replace(context_tokens=tokens), turns)

    def paths_beside(self, session: Session) -> Sequence[Path]:
        paths = []
        for file in session.files:
            project = _project_of(file, session.subagent)
            paths.append(project / "tool-outputs" / f"session-{session.id}")
            paths.append(project / "chats" / session.id)  # its subagents
        return paths

    def shared_files(self, session: Session) -> Sequence[Path]:
        return [_project_of(session.files[0], session.subagent) / _PROJECT_ROOT]

    def is_shared(self, name: str) -> bool:
        return Path(name).name == _PROJECT_ROOT

    def launcher(self) -> Launcher:
        return GeminiLauncher(self.home)


def _parent_of(unit: Unit) -> str | None:
    """Return the parent's id from a subagent's key, which is PROJECT/chats/PARENT/FILE."""
    parts = Path(unit.key).parts
    return valid_id(parts[2]) if len(parts) == 4 else None


def _project_of(path: str, is_subagent: bool) -> Path:
    return Path(path).parents[2 if is_subagent else 1]


def _progress(outline: Outline) -> tuple[float, bool, int]:
    latest = max((passage.ended_at or 0 for passage in outline.passages), default=0)
    return latest, outline.unit.path.endswith(".jsonl"), outline.unit.size


def _with_rewinds(turns: Sequence[Turn]) -> list[Turn]:
    """Mark the turns that a `$rewindTo` undid: from the message that it names, up to itself."""
    first_undone: dict[int, int] = {}  # by message, the turn from which a rewind to it undoes
    undone: set[int] = set()
    for index, turn in enumerate(turns):
        for passage in turn.passages:
            facts = locator_of(passage).facts
            for position, message in enumerate(facts["messages"]):
                is_prompt = message == _short(turn.id or "") or (not position and not turn.id)
                first_undone.setdefault(message, index if is_prompt else index + 1)
            for target in facts["rewinds"]:
                undone.update(range(first_undone.get(_short(target), index + 1), index + 1))
    return [turn._replace(undone=index in undone) for index, turn in enumerate(turns)]
