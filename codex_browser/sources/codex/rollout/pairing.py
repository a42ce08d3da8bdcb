"""Joining a call, its outputs and Codex's record of it into one entry."""

import re
from collections.abc import Callable
from typing import Any

from codex_browser.model.checks import failed_in_script
from codex_browser.sources.codex.rollout import calls
from codex_browser.sources.codex.rollout.calls import Call
from codex_browser.sources.codex.rollout.outputs import Output, output_parts, unwrap
from codex_browser.sources.codex.rollout.records import Record
from codex_browser.sources.codex.rollout.scripts import script_calls
from codex_browser.sources.records import parse_json, text

_USER_SHELL = (
    r"(?s)<user_shell_command>\s*<command>\n(.*?)\n</command>\s*<result>\n"
    r"Exit code: (-?\d+)\nDuration: (\d+\.?\d*) seconds\nOutput:\n(.*?)\n?</result>"
)


class Pairing:
    """The calls of one passage. `add` receives each new one, in the order of the file."""

    def __init__(self, add: Callable[[Call], None]) -> None:
        self._add = add
        self._all: list[Call] = []
        self._by_id: dict[str, Call] = {}
        self._by_handle: dict[str, Call] = {}
        self._scripted: set[str] = set()  # ids whose output has a script's wrapper
        self._nested: dict[Call, list[Call]] = {}
        self.awaited: dict[str, Call] = {}

    def _new(self, call: Call, record: Record) -> Call:
        call.time = record.time
        self._all.append(call)
        self._add(call)
        return call

    def request(self, record: Record, cwd: str | None) -> None:
        body, identifier = record.body, calls.call_id(record)
        name = text(body.get("name")) or record.kind.removeprefix("response:").removesuffix("_call")
        if (namespace := text(body.get("namespace"))) not in ("", "functions"):
            name = f"{namespace.removesuffix('__')}__{name}"
        arguments = body.get("input") or body.get("arguments") or body.get("action")
        if name == "exec" and isinstance(arguments, str):
            self._scripted.add(identifier)
            call = self._script(arguments, record, cwd)
        else:
            arguments = arguments if (parsed := parse_json(arguments)) is None else parsed
            call = self._continued(name, arguments) or self._new(
                calls.requested(name, arguments, cwd), record
            )
            if name == "wait" and call.script:
                self._scripted.add(identifier)
        self._by_id[identifier] = self.awaited[identifier] = call

    def _script(self, source: str, record: Record, cwd: str | None) -> Call:
        """A script that only makes one call is shown as that call."""
        inner = script_calls(source)
        if len(inner) == 1 and inner[0][1] is not None:
            call = self._continued(*inner[0]) or self._new(calls.requested(*inner[0], cwd), record)
        else:
            tools = ", ".join(dict.fromkeys(name for name, _ in inner))
            call = self._new(Call("script", tools or source.strip().partition("\n")[0]), record)
            for name, argument in inner:
                if name == "update_plan" and argument:  # Codex keeps no record of these
                    plan = self._new(calls.requested(name, argument, cwd), record)
                    plan.status, plan.nested = "ok", True
        call.script = call.script or source
        return call

    def _continued(self, name: str, arguments: Any) -> Call | None:
        """The running call that this one writes to or waits for."""
        if name not in ("write_stdin", "wait") or not isinstance(arguments, dict):
            return None
        is_wait = name == "wait"
        handle = f"cell ID {arguments.get('cell_id')}" if is_wait else None
        call = self._by_handle.get(handle or f"session ID {arguments.get('session_id')}")
        if call:
            call.input += text(arguments.get("chars"))
        return call

    def output(self, record: Record) -> Call | None:
        identifier = calls.call_id(record)
        call = self._by_id.get(identifier)
        self.awaited.pop(identifier, None)
        parts = output_parts(record.body.get("output"))
        if call is None:
            if not identifier:  # Codex handing the model its goal
                return None
            call = self._by_id[identifier] = self._new(Call("other", "output"), record)
        if identifier in self._scripted:
            outputs = self._script_outputs(call, parts)
        elif call.recorded:
            return call
        else:
            outputs = [unwrap("\n".join(parts))]
        for output in outputs:
            call.add_output(output)
            if output.handle:
                self._by_handle[output.handle] = call
        if call.kind == "agent" and isinstance(reply := parse_json(call.output), dict):
            call.agent = call.agent or text(reply.get("agent_id")) or None
        return call

    def _script_outputs(self, call: Call, parts: list[str]) -> list[Output]:
        """What a script printed, less what the records of its calls already show."""
        wrapper = unwrap(parts[0] if parts else "")
        printed = [unwrap(part) for part in (wrapper.text, *parts[1:]) if part and part != "{}"]
        shown = [each.output for each in (call, *self._nested.get(call, ())) if each.recorded]
        if shown:
            printed = [output for output in printed if not _repeats(output.text, shown)]
        joined = "".join(_as_lines(output.text) for output in printed)
        if call.recorded:
            call.output = _as_lines(call.output) + joined if joined else call.output
            return []
        if call.kind == "script" or len(printed) != 1:
            failed = wrapper.failed or any(
                output.failed or failed_in_script(call.script, output.exit_code, output.text)
                for output in printed
            )
            return [wrapper._replace(text=joined, failed=failed)]
        only = printed[0]
        return [
            only._replace(
                duration=only.duration or wrapper.duration,
                handle=only.handle or wrapper.handle,
                failed=only.failed or wrapper.failed,
                aborted=only.aborted or wrapper.aborted,
            )
        ]

    def result(self, record: Record, result: Call) -> None:
        call = self.match(calls.call_id(record), result.kind, result.title)
        if call is None:
            scripts = [c for c in (*self.awaited.values(), *self._by_handle.values()) if c.script]
            for script in scripts:
                self._nested.setdefault(script, []).append(result)
            result.nested = any(c.kind == "script" and c.status == "unfinished" for c in scripts)
            self._by_id[calls.call_id(record)] = self._new(result, record)
        elif result.recorded:
            call.take_result(result)

    def match(self, identifier: str, kind: str, title: str) -> Call | None:
        """The call that a result is for. One made by a script has an id of its own."""
        if call := self._by_id.get(identifier):
            return call
        waiting = [call for call in self.awaited.values() if call.script and not call.recorded]
        earlier = (c for c in self._all if c.script and not c.recorded and c.status != "ok")
        same = (call for call in (*waiting, *earlier) if call.kind == kind == "command")
        return next((call for call in same if call.title == title), None) or next(
            (call for call in waiting if call.kind == kind != "command"), None
        )

    def web_search(self, record: Record) -> None:
        """Both copies of a search are complete, and only their being neighbours links them."""
        call = calls.web_search(record.body)
        last = self._all[-1] if self._all else None
        twin = last if last and last.kind == "web" and not last.recorded else None
        if twin and (twin.script or not call.title or twin.title in ("", call.title)):
            twin.title, twin.recorded = call.title or twin.title, not twin.script
        else:
            self._new(call, record)

    def user_shell(self, message: str, record: Record) -> bool:
        """Take a `!command` from the message that tells the model of it."""
        found = re.match(_USER_SHELL, message)
        if found and not any(call.by_user and call.title == found[1] for call in self._all[-1:]):
            call = self._new(Call("command", found[1]), record)
            call.by_user = True
            call.add_output(Output(found[4], int(found[2]), float(found[3])))
        return bool(found)

    def image(self, placeholder: str) -> None:
        """Older versions deliver a viewed image as a message from the user."""
        if self._all and self._all[-1].kind == "image":
            self._all[-1].output = f"[{placeholder}]"

    def spawned(self, record: Record) -> None:
        body = record.body
        if call := self._by_id.get(calls.call_id(record) or text(body.get("event_id"))):
            call.agent = text(body.get("agent_thread_id") or body.get("new_thread_id")) or None

    def get(self, identifier: str) -> Call | None:
        return self._by_id.get(identifier)

    def running(self) -> list[str]:
        """The ids and commands by which a late result can find its way back here."""
        return [
            call.title[:200] if call.script else identifier
            for identifier, call in self._by_id.items()
            if call.kind == "command" and call.status in ("unfinished", "interrupted")
        ]


def _as_lines(output: str) -> str:
    return output if not output or output.endswith("\n") else output + "\n"


def _repeats(printed: str, shown: list[str]) -> bool:
    # A result printed as JSON, or cut short, repeats its record without matching it.
    if printed.startswith(("Warning: truncated output", "Total output lines:", '{"', '[{"')):
        return True
    if printed in shown:
        return True
    return any(printed in whole or (len(whole) > 40 and whole[:200] in printed) for whole in shown)
