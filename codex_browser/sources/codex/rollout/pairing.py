"""Joining a call, its outputs and Codex's record of it into one entry.

Ids are not enough for that: a script's calls have none in common with it, and later calls write to
or wait for one that still runs.
"""

import re
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from codex_browser.model.checks import failed_in_script
from codex_browser.sources.codex.rollout.calls import (
    Call,
    recorded_call,
    requested_call,
    script_calls,
    web_search,
)
from codex_browser.sources.codex.rollout.outputs import Output, output_parts, unwrap
from codex_browser.sources.codex.rollout.records import Record
from codex_browser.sources.json_values import parse_json, text

_USER_SHELL = (
    r"(?s)<user_shell_command>\s*<command>\n(.*?)\n</command>\s*<result>\n"
    r"Exit code: (-?\d+)\nDuration: (\d+\.?\d*) seconds\nOutput:\n(.*?)\n?</result>"
)
# So much of a command is kept to know its late result by.
COMMAND_PREFIX = 200


class Pairing:
    """The calls of one passage. `on_new_call` receives each, in the order of the file."""

    def __init__(self, on_new_call: Callable[[Call], None]) -> None:
        self._on_new_call = on_new_call
        self._calls: list[Call] = []
        self._by_id: dict[str, Call] = {}
        self._by_handle: dict[str, Call] = {}
        self._scripted: set[str] = set()  # ids whose output has a script's wrapper
        self._nested: dict[Call, list[Call]] = {}
        self.awaited: dict[str, Call] = {}

    def add_request(self, record: Record, cwd: str | None) -> None:
        body = record.body
        call_id = record.call_id
        name = text(body.get("name")) or record.kind.removeprefix("response:").removesuffix("_call")
        namespace = text(body.get("namespace"))
        if namespace not in ("", "functions"):
            name = f"{namespace.removesuffix('__')}__{name}"
        arguments = body.get("input") or body.get("arguments") or body.get("action")
        if name == "exec" and isinstance(arguments, str):
            self._scripted.add(call_id)
            call = self._add_script(arguments, record, cwd)
        else:
            if (parsed := parse_json(arguments)) is not None:
                arguments = parsed
            call = self._add_or_continue(name, arguments, record, cwd)
            if name == "wait" and call.script:
                self._scripted.add(call_id)
        self._by_id[call_id] = self.awaited[call_id] = call

    def add_output(self, record: Record) -> Call | None:
        """Give a call the output that the model got, and return that call."""
        call_id = record.call_id
        self.awaited.pop(call_id, None)
        call = self._by_id.get(call_id)
        if call is None:
            if not call_id:  # Codex handing the model its goal
                return None
            call = self._by_id[call_id] = self._add(Call("other", "output"), record)
        is_scripted = call_id in self._scripted
        if call.recorded and not is_scripted:
            return call
        parts = output_parts(record.body.get("output"))
        output = self._script_output(call, parts) if is_scripted else unwrap("\n".join(parts))
        if output:
            call.add_output(output)
            if output.handle:
                self._by_handle[output.handle] = call
        if call.kind == "agent" and isinstance(reply := parse_json(call.output), dict):
            call.agent = call.agent or text(reply.get("agent_id")) or None
        return call

    def add_result(self, record: Record) -> None:
        """Give a call Codex's own record of it, or add that record as a call."""
        result = recorded_call(record)
        if call := self.match(record.call_id, result.kind, result.title):
            if result.recorded:
                call.take_result(result)
            return
        for running in (*self.awaited.values(), *self._by_handle.values()):
            if running.script:
                self._nested.setdefault(running, []).append(result)
                if running.kind == "script" and running.status == "unfinished":
                    result.nested = True
        self._by_id[record.call_id] = self._add(result, record)

    def match(self, call_id: str, kind: str, title: str) -> Call | None:
        """Return the call that a result is for. One made by a script has an id of its own."""
        if call := self._by_id.get(call_id):
            return call
        candidates = list(self.awaited.values())
        if kind == "command":
            candidates += [call for call in self._calls if call.status != "ok"]
        for call in candidates:
            is_alike = call.kind == kind and (kind != "command" or call.title == title)
            if is_alike and call.script and not call.recorded:
                return call
        return None

    def add_web_search(self, record: Record) -> None:
        """Add one of a search's two copies, which are linked only by being neighbours."""
        search = web_search(record.body)
        if self._calls and _is_same_search(self._calls[-1], search):
            first = self._calls[-1]
            first.title = search.title or first.title
            first.recorded = not first.script
        else:
            self._add(search, record)

    def add_user_command(self, message: str, record: Record) -> bool:
        """Add the `!command` that a message tells the model of. Return False if none."""
        match = re.match(_USER_SHELL, message)
        if not match:
            return False
        command, exit_code, duration, output = match.groups()
        last = self._calls[-1] if self._calls else None
        if not (last and last.by_user and last.title == command):
            call = self._add(Call("command", command, by_user=True), record)
            call.add_output(Output(output, int(exit_code), float(duration)))
        return True

    def add_image(self, placeholder: str) -> None:
        """Give the last call its image, which older versions deliver in the user's role."""
        if self._calls and self._calls[-1].kind == "image":
            self._calls[-1].output = f"[{placeholder}]"

    def link_subagent(self, record: Record) -> None:
        body = record.body
        if call := self._by_id.get(record.call_id or text(body.get("event_id"))):
            call.agent = text(body.get("agent_thread_id") or body.get("new_thread_id")) or None

    def get(self, call_id: str) -> Call | None:
        return self._by_id.get(call_id)

    def running(self) -> list[str]:
        """Return the ids and commands by which a late result can find its way back here."""
        return [
            call.title[:COMMAND_PREFIX] if call.script else call_id
            for call_id, call in self._by_id.items()
            if call.kind == "command" and call.status in ("unfinished", "interrupted")
        ]

    def _add(self, call: Call, record: Record) -> Call:
        call.time = record.time
        self._calls.append(call)
        self._on_new_call(call)
        return call

    def _add_or_continue(self, name: str, arguments: Any, record: Record, cwd: str | None) -> Call:
        """Add a call, unless it only writes to or waits for one that is running."""
        if name in ("write_stdin", "wait") and isinstance(arguments, dict):
            if name == "wait":
                handle = f"cell ID {arguments.get('cell_id')}"
            else:
                handle = f"session ID {arguments.get('session_id')}"
            if running := self._by_handle.get(handle):
                running.input += text(arguments.get("chars"))
                return running
        return self._add(requested_call(name, arguments, cwd), record)

    def _add_script(self, source: str, record: Record, cwd: str | None) -> Call:
        """Add a script. One that only makes one call is shown as that call."""
        inner = script_calls(source)
        if len(inner) == 1 and inner[0][1] is not None:
            name, argument = inner[0]
            call = self._add_or_continue(name, argument, record, cwd)
        else:
            tools = ", ".join(dict.fromkeys(name for name, _ in inner))
            call = self._add(Call("script", tools or source.strip().partition("\n")[0]), record)
            for name, argument in inner:
                if name == "update_plan" and argument:  # Codex keeps no record of these
                    plan = self._add(requested_call(name, argument, cwd), record)
                    plan.status = "ok"
                    plan.nested = True
        call.script = call.script or source
        return call

    def _script_output(self, call: Call, parts: list[str]) -> Output | None:
        """Return what a script printed, less what the records of its calls already show."""
        wrapper = unwrap(parts[0] if parts else "")
        printed = [unwrap(part) for part in (wrapper.text, *parts[1:]) if part and part != "{}"]
        shown = [made.output for made in (call, *self._nested.get(call, ())) if made.recorded]
        if shown:
            printed = [output for output in printed if not _repeats(output.text, shown)]
        joined = "".join(_as_lines(output.text) for output in printed)
        if call.recorded:
            if joined:
                call.output = _as_lines(call.output) + joined
            return None
        if call.kind == "script" or len(printed) != 1:
            failed = wrapper.failed or any(
                output.failed or failed_in_script(call.script, output.exit_code, output.text)
                for output in printed
            )
            return replace(wrapper, text=joined, failed=failed)
        only = printed[0]
        return replace(
            only,
            duration=only.duration or wrapper.duration,
            handle=only.handle or wrapper.handle,
            failed=only.failed or wrapper.failed,
            aborted=only.aborted or wrapper.aborted,
        )


def _is_same_search(first: Call, second: Call) -> bool:
    if first.kind != "web" or first.recorded:
        return False
    return bool(first.script) or not second.title or first.title in ("", second.title)


def _as_lines(output: str) -> str:
    return output if not output or output.endswith("\n") else output + "\n"


def _repeats(printed: str, shown: list[str]) -> bool:
    # A result printed as JSON, or cut short, repeats its record without matching it.
    if printed.startswith(("Warning: truncated output", "Total output lines:", '{"', '[{"')):
        return True
    if printed in shown:
        return True
    return any(printed in whole or (len(whole) > 40 and whole[:200] in printed) for whole in shown)
