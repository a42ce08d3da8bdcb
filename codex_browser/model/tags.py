"""Tags: how they are spelled, and which sessions they cover."""

import re
import unicodedata
from collections.abc import Mapping

from codex_browser.model.sessions import Session

_LONGEST = 40
_SIGNS = "-./+@"


def is_tag(name: str) -> bool:
    starts_well = re.match(r"\w", name) is not None
    return starts_well and len(name) <= _LONGEST and all(map(_may_be_in_tag, name))


def _may_be_in_tag(character: str) -> bool:
    """Allow combining marks too, which are vowels in scripts such as Devanagari and Thai."""
    is_mark = unicodedata.category(character) in ("Mn", "Mc")
    return is_mark or character.isalnum() or character in f"_{_SIGNS}"


def tag_name(word: str) -> str:
    """Return the one spelling of a tag: in lower case, and without a leading `#`."""
    return unicodedata.normalize("NFC", word.removeprefix("#").lower())


def agents_tag(text: str) -> list[str]:
    """Return an agent's own tag, which may be any text, as none or one of ours."""
    dashed = "".join(c if _may_be_in_tag(c) else "-" for c in tag_name(text.strip()))
    name = re.sub("-+", "-", dashed).strip(_SIGNS)[:_LONGEST]
    return [name] if name else []


def family_tags(session: Session, sessions: Mapping[str, Session]) -> set[str]:
    """Return a session's tags with those of the sessions that it works for as a subagent."""
    tags = set(session.tags)
    seen = {session.id}
    while session.parent and session.parent in sessions and session.parent not in seen:
        session = sessions[session.parent]
        seen.add(session.id)
        tags.update(session.tags)
    return tags


def tag_words(session: Session) -> list[str]:
    """Return a session's tags as they are shown, and then its pull request."""
    words = [f"#{tag}" for tag in session.tags]
    if number := re.search(r"/(\d{1,9})/?$", session.pull_request or ""):
        words.append(f"PR {number[1]}")
    return words
