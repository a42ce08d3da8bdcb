"""What the hooks tell the agent: its journal after a compaction, and that its lease is over."""

from codex_browser.base.display import plural
from codex_browser.notes.fitting import fit
from codex_browser.notes.handoff import TO_FILL
from codex_browser.notes.journal import Journal
from codex_browser.notes.outline import as_text, outline

# An agent may cut the middle out of a hook's output past about 10,000 bytes.
MAX_BYTES = 9500
_INSTRUCTION_BYTES = 6500
_PREFACE = (
    "Your context was compacted. This journal is from the session's own record. The instructions "
    "are the person's exact words, and still apply unless a later one says otherwise.\n\n"
)


def journal_reminder(journal: Journal) -> str:
    kept, cut = fit(journal.instructions, _INSTRUCTION_BYTES)
    sections = outline(journal, [each._replace(before_compaction=False) for each in kept])
    text = _PREFACE + as_text({"Instructions": sections.pop("Instructions", [])})
    if cut:
        text += f"({plural(cut, 'prompt')} shortened or left out for lack of room.)\n"
    whole = f"{text}\n{as_text(sections)}".encode()
    if len(whole) <= MAX_BYTES:
        return whole.decode()
    ending = b"\n(The rest is left out for lack of room.)\n"
    return (whole[: MAX_BYTES - len(ending)].rpartition(b"\n")[0] + ending).decode()


def question_for(draft: str) -> str:
    """Asks a session's own agent for what cannot be derived."""
    return (
        "This work is being handed to a new session, which will see only the handoff below. "
        "Change nothing. Answer with one ```yaml block that has next_action (one concrete step), "
        "decisions (each with its reason) and phase. Add dead_ends, open_questions and "
        "checks_to_run only where the handoff lacks one. State only what this conversation shows, "
        f"in a sentence or two each, and put every text in double quotes.\n\n````yaml\n{draft}````"
    )


def lease_reminder(turns: int, compactions: int, most_turns: int, most_compactions: int) -> str:
    """Empty while the lease holds. `turns` counts the one that starts. A limit of 0 is none."""
    if most_turns and turns > most_turns:
        limit = plural(most_turns, "turn")
    elif most_compactions and compactions >= most_compactions:
        limit = plural(most_compactions, "compaction")
    else:
        return ""
    return (
        f"This session's lease of {limit} has expired. Start no new work. Write the handoff and "
        f"stop: answer with one ```yaml block that has {', '.join(TO_FILL)} and checks_to_run, "
        "stating only what you know, with any request that you have not carried out under "
        "next_action. Then tell the person to hand the session off with codex-browser."
    )
