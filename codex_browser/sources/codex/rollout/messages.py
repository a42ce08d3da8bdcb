"""The words in a record, for each kind of record that says something."""

import re

from codex_browser.base.display import size
from codex_browser.sources.codex.rollout.outputs import output_parts
from codex_browser.sources.records import Json, parse_json, text

_ENCODED = re.compile(r"(data:[\w/+.-]+;base64,)?[A-Za-z0-9+/=_-]{1000,}")


def message_text(body: Json) -> str:
    if "content" not in body:
        return text(body.get("message"))
    return "\n".join(text(part["text"]) for part in body["content"] if "text" in part)


def thoughts(body: Json) -> list[str]:
    """Summaries, and the plain reasoning that models other than OpenAI's give."""
    if "summary_text" in body:
        return [text(part) for part in (*body["summary_text"], *(body.get("raw_content") or ()))]
    found = []
    for field in ("summary", "content", "text"):
        if parts := body.get(field):
            found += output_parts(parts)
    return found


def mail(body: Json) -> str:
    words = "".join(text(part.get("text")) for part in body["content"])
    sealed = any("encrypted_content" in part for part in body["content"])
    payload = words.partition("Payload:")[2].strip() or ("(encrypted)" if sealed else words)
    return f"From {text(body.get('author'))}: {payload}"


def hook_prompt(body: Json) -> str:
    return "From a hook: " + "\n".join(text(fragment["text"]) for fragment in body["fragments"])


def speech(body: Json) -> tuple[str, str]:
    """Who spoke in a voice call, and what they said. Its other records say nothing."""
    said = body["channels"]["voice_transcript"] if body["type"] == "frame" else body
    return text(said.get("role")), text(said.get("text")).strip()


def answers(output: str) -> str:
    """What the person replied to the agent's questions."""
    replies = (parse_json(output) or {}).get("answers") or {}
    return "\n".join(text(line) for reply in replies.values() for line in reply["answers"])


def error(body: Json) -> str:
    message = text((body.get("error") or body)["message"])
    if isinstance(reply := parse_json(message), dict) and isinstance(reply.get("error"), dict):
        return text(reply["error"].get("message")) or message
    return message


def review(body: Json) -> str:
    verdict = body.get("review_output") or {}
    findings = [f"- **{f['title']}** {f['body']}" for f in verdict.get("findings") or ()]
    return "\n".join([text(verdict.get("overall_explanation")), "", *findings]).strip()


def fields(value: object) -> str:
    """Every value in JSON of an unknown shape, one to a line, after the name of its field."""
    lines, stack = [], [("", value)]
    while stack:  # not by recursion: the nesting can be deeper than Python's stack
        name, value = stack.pop()
        if isinstance(value, dict):
            stack += reversed(value.items())
        elif isinstance(value, list):
            stack += [(name, each) for each in reversed(value)]
        elif isinstance(value, str) and _ENCODED.fullmatch(value):
            lines.append(f"{name}: ({size(len(value))} of encoded data)")
        elif value not in (None, "") and name not in ("type", "turn_id"):
            lines.append(f"{name}: {value}")
    return "\n".join(lines)
