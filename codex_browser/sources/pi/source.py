"""Reading and launching Pi's sessions. Each is one JSONL file, whose records form a tree."""

import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Sequence
from pathlib import Path

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import current_directory, same_file
from codex_browser.base.ids import valid_id
from codex_browser.model import Home, Session, ToolCall, Transcript, Turn, TurnStatus
from codex_browser.model.entries import hunks_in
from codex_browser.sources.abilities import Launcher, as_plain_text, own_directory
from codex_browser.sources.agent_command import Launch, output_of
from codex_browser.sources.file_changes import numbered_hunks
from codex_browser.sources.json_values import (
    Json,
    integer,
    mapping,
    objects,
    parse_time,
    text,
)
from codex_browser.sources.jsonl import read_lines
from codex_browser.sources.jsonl_source import JsonlSource
from codex_browser.sources.logs import Translator, images_in, locator_of, usage_in
from codex_browser.sources.own_worktrees import SettingsFiles
from codex_browser.sources.pi import HOME_VARIABLE, SESSIONS_VARIABLE, own_folder
from codex_browser.sources.protocol import UnableError, newer_version
from codex_browser.sources.tools import tool_call

_NEWEST_VERSION = 3
_STATUSES: dict[str, TurnStatus] = {
    "stop": "completed",
    "length": "completed",
    "error": "failed",
    "aborted": "interrupted",
}
_BOOKKEEPING = ("model_change", "thinking_level_change", "label", "custom", "context_edit")
# What a skill or a file argument puts before the person's words.
_ATTACHMENT = re.compile(r"\s*<(skill|file) [^>\n]*>.*?</\1>\s*", re.DOTALL)
_EXIT_NOTE = re.compile(r"Command exited with code (-?\d{1,10})")
_ABORTED = "Command aborted"


class PiTranslator(Translator):
    def starts_turn(self, record: Json) -> bool:
        role = _role(record)
        return role == "user" or (not self.turn and role in ("assistant", "bashExecution"))

    def starts_reply(self, record: Json) -> bool:
        return _role(record) == "assistant"

    def translate(self, record: Json) -> None:
        out = self.out
        kind = record["type"]
        out.time = parse_time(record.get("timestamp"))
        if "parentId" in record:
            self.link(record.get("id"), record["parentId"])
        if kind == "session":
            self._read_header(record)
        elif kind == "message":
            self._add_message(record)
        elif kind == "session_info":
            self.info.name = text(record.get("name")) or None
        elif kind == "compaction":
            out.notice("compaction", text(record.get("summary")))
        elif kind == "branch_summary":
            out.say("context", text(record.get("summary")))
        elif kind == "custom_message":
            out.say("context", _text_of(record))
        elif kind != "usage" and kind not in _BOOKKEEPING:
            out.notice("unknown", text(kind))
        if "usage" in record:
            self._count(record, record)

    def _read_header(self, record: Json) -> None:
        info = self.info
        info.id = valid_id(record.get("id"))
        info.cwd = self.out.cwd = text(record.get("cwd")) or None
        info.created_at = self.out.time
        info.problem = newer_version(record.get("version"), _NEWEST_VERSION)
        # A fork names its source by an absolute path, and the home may have moved since.
        if source := text(record.get("parentSession") or record.get("branchedFrom")):
            info.forked_from = re.split(r"[\\/]", source)[-1]
            info.forked_at = info.created_at

    def _add_message(self, record: Json) -> None:
        out = self.out
        message = record["message"]
        role = message["role"]
        if role in ("user", "assistant", "toolResult"):
            out.work_at(out.time)
        if role == "user":
            out.turn_id = valid_id(record.get("id"))
            self._add_prompt(message)
        elif role == "assistant":
            self._add_reply(message)
            self._count(record, message)
        elif role == "toolResult":
            call_id = text(message.get("toolCallId"))
            out.result(call_id, _with_result(out.called(call_id), message))
        elif role == "bashExecution":
            self._add_user_command(message)
        elif role in ("custom", "hookMessage"):
            out.say("context", _text_of(message))
        elif role != "system":  # the built-in prompt
            out.notice("unknown", text(role))

    def _add_prompt(self, message: Json) -> None:
        words = _text_of(message)
        attachments = []
        while match := _ATTACHMENT.match(words):
            attachments.append(match[0].strip())
            words = words[match.end() :]
        attached = "\n".join(attachments)
        if words:
            self.out.say("context", attached)
        # A skill that is called without words is itself the request.
        self.out.say("prompt", words or attached, images_in(message))

    def _add_reply(self, message: Json) -> None:
        out = self.out
        out.model = text(message.get("model")) or out.model
        out.provider = text(message.get("provider")) or out.provider
        for part in objects(message["content"]):
            if part.get("type") == "toolCall":
                call = tool_call(text(part.get("name")), part.get("arguments"), out.cwd)
                out.call(text(part.get("id")), call)
            elif part.get("type") == "thinking":
                out.say("reasoning", text(part.get("thinking")))
            else:
                out.say("answer", text(part.get("text")))
        out.status = _STATUSES.get(text(message.get("stopReason")), "unfinished")
        if out.status == "failed":
            out.notice("error", text(message.get("errorMessage")))
        elif out.status == "interrupted":
            out.notice("interrupted")
        out.measure_context(usage_in(message).input)

    def _add_user_command(self, message: Json) -> None:
        exit_code = integer(message.get("exitCode"))
        call = ToolCall(
            "command",
            text(message.get("command")),
            "failed" if exit_code else "ok",
            output=text(message.get("output")),
            exit_code=exit_code,
        )
        if message.get("cancelled"):
            call = call._replace(status="interrupted")
        self.out.user_command("", call)

    def _count(self, record: Json, holder: Json) -> None:
        """Count the request whose `usage` is in `holder`: a message, or the record itself."""
        out = self.out
        usage = usage_in(holder)._replace(
            model=text(holder.get("model")) or out.model,
            provider=text(holder.get("provider")) or out.provider,
            request=text(record.get("id")),
        )
        out.count(usage)


def _role(record: Json) -> str:
    return text(mapping(record.get("message")).get("role"))


def _text_of(message: Json) -> str:
    content = message.get("content")
    texts = [part["text"] for part in objects(content) if text(part.get("text"))]
    return text(content) or "\n".join(texts)


def _with_result(call: ToolCall, message: Json) -> ToolCall:
    images = [f"[{image}]" for image in images_in(message)]
    milliseconds = integer(message.get("durationMs"))
    call = call._replace(
        status="failed" if message.get("isError") else "ok",
        output="\n".join(filter(None, [_text_of(message), *images])),
        duration=None if milliseconds is None else milliseconds / 1000,
    )
    if call.kind == "command":
        return _with_exit_code(call)
    details = mapping(message.get("details"))
    # An edit may name part of a line, while its result has whole lines and their numbers.
    hunks = hunks_in(text(details.get("patch"))) or numbered_hunks(text(details.get("diff")))
    if hunks and len(call.changes) == 1:
        return call._replace(changes=[call.changes[0]._replace(status="M", text=hunks)])
    return call


def _with_exit_code(call: ToolCall) -> ToolCall:
    """Take a command's exit code from the last line of its output, which only a failure has."""
    if call.status == "ok":
        output = "" if call.output == "(no output)" else call.output
        return call._replace(exit_code=0, output=output)
    output, _, last_line = call.output.rpartition("\n")
    if last_line == _ABORTED:
        return call._replace(status="interrupted", output=output.removesuffix("\n"))
    if note := _EXIT_NOTE.fullmatch(last_line):
        return call._replace(exit_code=int(note[1]), output=output.removesuffix("\n"))
    return call


class PiLauncher(Launcher):
    settings_files = SettingsFiles((".pi/settings.json", ".pi/extensions"))

    def __init__(self, source: "PiSource") -> None:
        self._source = source
        self._home = source.home

    def resume(self, session: Session, directory: str | None, arguments: Sequence[str]) -> Launch:
        path = session.files[0]
        if session.id not in os.path.basename(path):  # a fork that is not indexed yet, or 0.30
            path = self._file_of(session.id) or path
        if path == session.files[0] or not directory:
            directory = own_directory(self._home, session, directory)
        return self._launch(directory, ["--session", path, *arguments])

    def fork_on_launch(
        self, session: Session, directory: str | None, arguments: Sequence[str]
    ) -> Launch | None:
        self._require("--fork")
        directory = directory or session.cwd or current_directory()
        return self._launch(directory, ["--fork", session.files[0], *arguments])

    def fork(
        self,
        transcript: Transcript,
        last: Turn | None,
        directory: str | None,
        arguments: Sequence[str],
    ) -> str:
        """Have Pi fork the file, or a copy of its beginning. This reaches no model."""
        self._require("--fork", "--session-id")
        session = transcript.session
        directory = directory or session.cwd or current_directory()
        fork_id = str(uuid.uuid4())
        with tempfile.TemporaryDirectory() as scratch:
            path = session.files[0]
            if last:  # under the same name, by which a fork is matched to its source
                path = os.path.join(scratch, os.path.basename(path))
                _copy_until(last, path)
            output_of(self._launch(directory, ["--fork", path, "--session-id", fork_id, "--print"]))
        if not self._file_of(fork_id):
            raise BrowserError(f"Pi saved no fork in {self._home.path}.")
        return fork_id

    def start(self, directory: str, prompt: str, read_only: bool) -> Launch:
        arguments = []
        if read_only:
            # The work that is to be checked may have changed these, and Pi would run them.
            if settings := self.settings_files.read(Path(directory)):
                raise UnableError(
                    f"Pi cannot be held to reading where {min(settings)} may run code. "
                    "Use another agent."
                )
            self._require("--tools", "--no-mcp")
            # Not grep or find, which are off by default and would pass a guard on `read`.
            arguments += ["--tools", "read", "--no-mcp"]
        if prompt:
            arguments += ["--", as_plain_text(prompt)]
        return self._launch(directory, arguments)

    def resume_prompt(self, session: Session, prompt: str) -> Sequence[str]:
        return ["--", as_plain_text(prompt)]

    def _require(self, *options: str) -> None:
        """Raise unless Pi knows these options. An old one takes their values for prompts."""
        listed = output_of(self._launch(tempfile.gettempdir(), ["--help"])).split()
        known = {word.rstrip(",") for word in listed}
        for option in options:
            if option not in known:
                raise UnableError(f"This Pi is too old to have {option}. Update it.")

    def _file_of(self, session_id: str) -> str | None:
        paths = (unit.path for unit in self._source.units().units)
        return next((path for path in paths if path.endswith(f"_{session_id}.jsonl")), None)

    def _launch(self, directory: str, arguments: Sequence[str]) -> Launch:
        if self._source.holds_only_sessions:
            return Launch(self._home, directory, arguments, {SESSIONS_VARIABLE: self._home.path})
        return Launch(self._home, directory, arguments, {HOME_VARIABLE: self._home.path})


def _copy_until(turn: Turn, target: str) -> None:
    """Copy a session's file up to a turn's last message. What follows may be on another branch."""
    passages = [locator_of(passage) for passage in turn.passages]
    with open(turn.unit.path, "rb") as original:
        lines = read_lines(original, passages[0].start, passages[-1].end)
        end = max(line.end for line in lines if line.record and _role(line.record))
    shutil.copyfile(turn.unit.path, target)
    os.truncate(target, end)


class PiSource(JsonlSource):
    """Pi's own folder, or one that `sessionDir` names, in which the files lie side by side."""

    folder = "sessions"
    patterns: Sequence[str] = ("*/*.jsonl",)
    translator_class = PiTranslator
    leftovers = "forks that copied it"

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        own = os.path.expanduser(own_folder())
        is_own = same_file(home.path, own) or os.path.isdir(home / self.folder)
        self.holds_only_sessions = not is_own and os.path.isdir(home.path)
        if self.holds_only_sessions:
            self.folder = ""
            self.patterns = ("????-??-??T*.jsonl",)

    def launcher(self) -> Launcher:
        return PiLauncher(self)
