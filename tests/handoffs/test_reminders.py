"""What reaches the model through the hooks and a handoff, with the real Codex."""

import shlex

import pytest

from codex_browser.handoffs.reminders import MAX_BYTES
from tests.support.cli import PROGRAM
from tests.support.mock_model import Reply, message
from tests.support.real_codex import run

CONSTRAINT = 'By the way: keep the "v1" CSV format, и не трогай `legacy.py`.'


def told_as_developer(codex):
    items = (i for i in codex.model.requests[-1].body["input"] if i.get("role") == "developer")
    return "\n".join(part.get("text", "") for item in items for part in item["content"])


@pytest.fixture
def install(codex, cli):
    def hooks(*words):
        cli("hooks", "install", *words)
        codex.trust_hooks()

    return hooks


def test_a_constraint_of_turn_2_is_back_word_for_word_after_two_compactions(codex, install):
    install("journal")
    thread = codex.start()
    thread.turn("Build the exporter.")
    thread.turn(CONSTRAINT)
    assert CONSTRAINT not in told_as_developer(codex)
    for _ in range(2):
        thread.turn("Here is the log.\n" + "INFO nothing much happened here\n" * 3000)
        thread.compact()
    thread.turn("Go on.")
    # Codex keeps recent prompts itself, so only the hook's own message counts.
    reminder = told_as_developer(codex).partition("Your context was compacted")[2]
    assert CONSTRAINT in reminder
    assert len(reminder.encode()) < MAX_BYTES


def test_a_lease_of_turns_reaches_the_model_and_its_answer_fills_the_handoff(codex, install, cli):
    install("lease", "--turns", 2)
    thread = codex.start()
    for prompt in ("One.", "Two."):
        thread.turn(prompt)
        assert "lease" not in told_as_developer(codex).split()
    written = "```yaml\nphase: testing\nnext_action: Run it\nchecks_to_run: [make test]\n```"
    thread.turn("Three.", answer=written)
    assert "lease of 2 turns has expired" in told_as_developer(codex)
    record = cli("handoff", thread.id, "--json").json
    assert (record["phase"], record["next_action"], record["problems"]) == ("testing", "Run it", [])


def test_a_lease_of_compactions_reaches_the_model(codex, install):
    install("lease", "--compactions", 1)
    thread = codex.start()
    thread.turn("One.")
    thread.compact()
    thread.turn("Two.")
    assert "lease of 1 compaction has expired" in told_as_developer(codex)


@pytest.mark.parametrize("verb", ["start", "verify"])
def test_a_fresh_session_gets_the_brief_and_handoff_and_no_transcript(codex, cli, terminal, verb):
    thread = codex.start()
    thread.turn(CONSTRAINT, run("echo old-tool-output"), answer="An old answer.", thought="Musing.")
    thread.turn("Next.", answer="Half way.")
    thread.close()
    with open(cli("handoff", "brief", thread.id).stdout.strip(), "w") as brief:
        brief.write("Totals are in cents.")
    cli("handoff", "decision", thread.id, "We chose CSV over XML.")
    cli("handoff", thread.id)

    codex.model.script(Reply([message("Taking over.")]))
    screen = terminal([*PROGRAM, "--codex", codex.binary, "handoff", verb, thread.id])
    screen.wait_for("Taking over.")
    request = next(r for r in codex.model.requests if r.thread_id != thread.id)
    for wanted in ("Totals are in cents.", "We chose CSV over XML.", "`legacy.py`", "Half way."):
        assert wanted in request.text
    for old in ("old-tool-output", "Musing."):
        assert old not in str(request.body)
    assert ("`read-only`" in request.text) == (verb == "verify")
    command = cli("handoff", verb, thread.id, "--no-launch", "--json").json["command"]
    flags = [word for word in shlex.split(command) if word.startswith("--")]
    assert flags == (["--sandbox", "--"] if verb == "verify" else ["--"])
