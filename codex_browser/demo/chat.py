"""A short session in no agent's format. The modules in `agents` write it in theirs."""

import difflib
import shlex
from datetime import datetime, timedelta

from msgspec import Struct

from codex_browser.demo.patches import Edit
from codex_browser.demo.project import Project
from codex_browser.demo.rollout_file import uuid7

OUTPUT_TOKENS = 210


class Prompt(Struct, frozen=True):
    text: str


class Answer(Struct, frozen=True):
    text: str


class Command(Struct, frozen=True):
    line: str
    output: str
    exit_code: int


class Change(Struct, frozen=True):
    path: str
    old: str
    new: str
    before: str  # the whole file
    patch: str


class Step(Struct, frozen=True):
    id: str
    time: datetime
    tokens: int  # in the context before it
    event: Prompt | Answer | Command | Change


class Chat:
    def __init__(self, project: Project, started: datetime, model: str, name: str = "") -> None:
        self.project, self.started, self.model, self.name = project, started, model, name
        self.id = uuid7(started, project.path.name)
        self.steps: list[Step] = []
        self.now = started

    def ask(self, text: str) -> None:
        self._add(Prompt(text), seconds=70 if self.steps else 0)

    def answer(self, text: str) -> None:
        self._add(Answer(text), seconds=2 + len(text) / 70)

    def run(self, line: str, output: str = "", exit_code: int = 0) -> None:
        self._add(Command(line, output, exit_code))

    def edit(self, edit: Edit) -> None:
        before, path = self.project.read(edit.path), str(self.project.path / edit.path)
        self.project.replace(edit.path, edit.old, edit.new)
        versions = before.splitlines(True), self.project.read(edit.path).splitlines(True)
        patch = "".join(difflib.unified_diff(*versions, path, path))
        self._add(Change(path, edit.old, edit.new, before, patch))

    def commit(self, message: str) -> None:
        self.now += timedelta(seconds=4)
        output = self.project.commit(message, self.now)
        self._add(Command(f"git commit -am {shlex.quote(message)}", output, 0), seconds=0)

    def _add(self, event: Prompt | Answer | Command | Change, seconds: float = 4) -> None:
        self.now += timedelta(seconds=seconds)
        tokens = 14_000 + 1_150 * len(self.steps)
        self.steps.append(Step(uuid7(self.now, self.id), self.now, tokens, event))
