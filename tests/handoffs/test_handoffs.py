"""The journal, and handoffs made from it or by hand."""

import json
import shlex
from pathlib import Path

import pytest
import yaml

from codex_browser.handoffs.drafting import MAX_BYTES
from codex_browser.handoffs.vault import Vault
from codex_browser.model import Session
from tests.support.rollouts import Rollout

FORMAT_1 = """\
format: 1
task: Перенести экспорт в CSV
phase: 测试
goal: ''
constraints:
- Keep the old format.
decisions: []
facts: []
open_questions: []
changed_artifacts:
- export.py
checks_to_run:
- pytest -q
next_action: no
stop_conditions: []
updated_at: '2026-03-02T09:00:00.000Z'
source:
  session: 019cadc5-8680-7000-8000-00000000abcd
  cwd: /
  branch: main
left_out: []
"""


@pytest.fixture
def worked(home_dir):
    rollout = Rollout(home_dir).turn("Build the exporter.", commands=[("ruff check .", "", 0)])
    rollout.turn("Keep the old format.", patches={"export.py": "x = 1\n"})
    rollout.write("compacted", message="")
    rollout.turn("Test it.", answer=None, commands=[("pytest -q", "1 failed", 1)])
    rollout.prompt("No, use tabs.")
    plan = [{"step": "Write", "status": "completed"}, {"step": "Test", "status": "in_progress"}]
    arguments = json.dumps({"plan": plan})
    rollout.response("function_call", name="update_plan", arguments=arguments, call_id="plan")
    rollout.answer("One test fails.\n\nShould dates be local?")
    return rollout.id


def test_the_journal_has_the_persons_words_the_plan_and_stale_checks(worked, cli):
    journal = cli("journal", worked, "--json").json
    assert [tuple(each.values()) for each in journal["instructions"]] == [
        (1, "Build the exporter.", False, True),
        (2, "Keep the old format.", False, True),
        (3, "Test it.", False, False),
        (3, "No, use tabs.", True, False),
    ]
    assert [(c["command"], c["result"], c["stale"]) for c in journal["checks"]] == [
        ("ruff check .", "passed", True),
        ("pytest -q", "failed", False),
    ]
    assert journal["plan"][1] == {"text": "Test", "status": "in_progress", "turn": 3}
    assert journal["changed_files"] == [{"path": "export.py", "turns": [2]}]


def test_the_journal_of_recorded_sessions_has_subagents_goals_and_no_undone_words(recording, cli):
    recorded = recording("0.177.3")

    def journal(label):
        return cli("journal", recorded.id(label), "--json", home=recorded.home).json

    agents = journal("subagents")["subagents"]
    assert [(a["session"], a["turn"], a["state"], a["files"]) for a in agents] == [
        (recorded.id("subagents-inspect"), 1, "completed", []),
        (recorded.id("subagents-fix"), 2, "completed", ["cart.py"]),
    ]
    assert all(agent["tokens"] for agent in agents)
    goal, truth = journal("goal")["goal"], recorded.truth("goal")["goal"]
    assert (goal["objective"], goal["status"]) == (truth["objective"], truth["status"])
    said = [each["text"] for each in journal("undo")["instructions"]]
    assert said == [turn["prompt"] for turn in recorded.truth("undo")["turns"]]


def test_a_handoff_has_what_can_be_derived_and_only_its_json_has_empty_fields(worked, cli):
    record = yaml.safe_load(cli("handoff", worked).stdout)
    assert record["phase"].startswith("1 of 2 plan steps done; turn 3 has not finished")
    assert (record["goal"], record["next_action"]) == ("Build the exporter.", "Test")
    assert record["constraints"] == ["Keep the old format.", "No, use tabs."]
    assert record["checks_to_run"] == ["pytest -q", "ruff check ."]
    assert record["open_questions"] == ["Should dates be local? (turn 3)"]
    assert (record["failing_output"], all(record.values())) == ("1 failed", True)
    for printed in (cli("handoff", worked, "--json").json, *cli("handoff", "list", "--json").json):
        assert printed.keys() >= yaml.safe_load(FORMAT_1).keys()
        assert (printed["decisions"], printed["stop_conditions"]) == ([], [])
    assert record["source"]["session"] == worked
    assert cli("handoff", "check", worked, "--json").json["ok"]


def test_a_long_session_still_fits_and_says_what_was_left_out(home_dir, cli):
    rollout = Rollout(home_dir).turn("Start.").turn("Never touch the 数据库 schema.")
    for number in range(300):
        rollout.turn(f"Step {number}: {'more ' * 40}", patches={f"src/module_{number}.py": "x\n"})
    text = cli("handoff", rollout.id).stdout
    record = yaml.safe_load(text)
    assert len(text.encode()) <= MAX_BYTES
    assert "Never touch the 数据库 schema." in record["constraints"]
    assert [each.split()[-1] for each in record["left_out"]] == ["facts", "changed_artifacts"]
    assert "Step 299" in record["goal"]
    assert "Step 298" in record["facts"][-1]


def test_the_persons_words_survive_a_chain_of_handoffs(worked, home_dir, cli):
    first = record = cli("handoff", worked, "--json").json
    for more in ("Always sort by date.", "Skip refunds."):
        command = cli("handoff", "start", record["path"], "--no-launch", "--json").json["command"]
        session = Rollout(home_dir).turn(shlex.split(command)[-1]).turn(more)
        record = cli("handoff", session.id, "--json").json
    assert record["constraints"] == [*first["constraints"], "Always sort by date.", "Skip refunds."]
    assert (record["task"], record["goal"]) == (first["task"], first["goal"])
    assert "Should dates be local? (earlier session)" in record["open_questions"]


def test_handoffs_are_never_overwritten_and_the_latest_is_found(worked, cli, tmp_path):
    vault = tmp_path / "vault"
    paths = [cli("handoff", worked, "--vault", vault, "--json").json["path"] for _ in range(3)]
    assert len(set(paths)) == 3 and all(Path(path).is_relative_to(vault) for path in paths)
    listed = cli("handoff", "list", "--vault", vault, "--json").json
    assert [each["path"] for each in listed] == paths[::-1]
    assert cli("handoff", "check", worked, "--vault", vault, "--json").json["path"] == paths[-1]


def test_the_editor_fills_in_the_rest(home_dir, cli):
    session = Rollout(home_dir).turn("What is a walrus?").id
    editor = "perl -pi -e 's/^next_action:.*/next_action: review/'"
    record = cli("handoff", session, "--edit", "--json", env={"EDITOR": editor}).json
    assert record["next_action"] == "review"
    assert [problem.split(":")[0] for problem in record["problems"]] == ["checks_to_run"]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_handoff_of_format_1_reads_the_same_however_it_was_saved(
    cli, tmp_path, encoding, newline
):
    path = tmp_path / "handoff.yaml"
    path.write_text(FORMAT_1, encoding=encoding, newline=newline)
    assert cli("handoff", "check", path, "--json").json["ok"]
    command = cli("handoff", "start", path, "--no-launch", "--json").json["command"]
    assert FORMAT_1.strip() in shlex.split(command)[-1]


@pytest.mark.parametrize("field", ["phase", "next_action", "constraints", "checks_to_run"])
def test_check_names_the_missing_field(cli, tmp_path, field):
    path = tmp_path / "handoff.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(FORMAT_1) | {field: None}))
    done = cli("handoff", "check", path, check=False)
    assert (done.returncode, field in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"phase: [open", "not valid YAML"),
        (b"just words", "not a handoff"),
        (b"format: 2", "newer release"),
        (b"a: &a [x]\nb: *a", "alias"),
        (b"phase: \xff", "not UTF-8"),
        (b"[" * 5000, "not valid YAML"),
        (b"#" * 70_000, "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_handoff_is_refused_with_the_cause(cli, tmp_path, content, cause):
    (tmp_path / "bad.yaml").write_bytes(content)
    done = cli("handoff", "check", tmp_path / "bad.yaml", check=False)
    assert (done.returncode, cause in done.stderr) == (1, True), done.stderr


def test_a_short_id_finds_only_its_own_handoffs(tmp_path):
    vault, ids = Vault(tmp_path), ("1", "a", "work", "my-work", "work-notes")
    saved = {each: vault.save(Session(each, "", 0, 0), "task: x") for each in ids}
    assert {each: vault.handoffs(each) for each in ids} == {e: [p] for e, p in saved.items()}
