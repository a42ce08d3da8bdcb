"""What a handoff makes of what was said."""

import json

import pytest

from codex_browser.handoffs.sentence_kinds import sentences, shortened
from tests.support.cli import run_here
from tests.support.git import git, make_repo
from tests.support.rollouts import Rollout


def handoff(rollout):
    return run_here("handoff", rollout.id, "--no-save", "--json").json


def test_rules_are_told_from_requests_and_no_request_is_lost(home_dir):
    rules = [
        "Don't add dependencies.",
        "The header row must stay first.",
        "Actually, semicolons. Excel wants them.",
        "Could you make sure that dates stay ISO?",
        "Не трогай миграции.",
    ]
    others = ["Commit that.", "Some rows never arrive.", "Should we sort?", "Weeks start Monday."]
    rollout = Rollout(home_dir).turn("Hi").turn("Export orders.\n\nRequirements:\n- UTF-8 output")
    for prompt in (*rules, *others):
        rollout.turn(prompt)
    record = handoff(rollout)
    assert record["goal"] == "Export orders."
    assert record["constraints"] == ["UTF-8 output", *rules]
    assert record["facts"] == [f"“{text}” (turn {n})" for n, text in enumerate(others[1:], 9)]


def test_a_heading_brings_its_list(home_dir):
    prompt = "Port it.\n\nDon't touch these:\n- a.py\n- b.py\n\nThanks."
    answer = "Ported.\n\n**What I tried**\n1. `2to3`, which broke imports\n\nIt runs."
    record = handoff(Rollout(home_dir).turn(prompt, answer))
    assert record["constraints"] == ["Don't touch these: a.py; b.py"]
    assert record["dead_ends"] == ["What I tried: `2to3`, which broke imports (turn 1)"]


def test_a_reply_to_the_agents_question_is_a_decision(home_dir):
    rollout = Rollout(home_dir).turn("Limit the API.", "It is ready. Which rate?")
    record = handoff(rollout.turn("Ten a second.", "Set.\n\nNext steps:\n- Document it"))
    assert record["decisions"] == ["Asked “Which rate?”, the person said “Ten a second.” (turn 2)"]
    assert record["facts"] == ["Set. (turn 2)"]


def test_dead_ends_decisions_and_open_points_keep_what_they_refer_to(home_dir):
    rollout = Rollout(home_dir).turn("Speed up the import.", answer="I added an index on `sku`.")
    rollout.turn("Revert that, writes got slow.", answer="Done.")
    rollout.turn(
        "Try something else.",
        answer="I ran it in threads. That didn't help. The GIL is the limit.\n\n"
        "I chose UTF-8. It loads with `COPY`. I haven't tried it on the big file.\n\n"
        "## Next steps\n- Batch the updates, e.g. by 500\n- Drop the old path",
        patches={"load.py": "x\n"},
        commands=[("pytest", "", 0)],
    )
    record = handoff(rollout)
    assert record["dead_ends"] == [
        "I added an index on `sku`. The person then said “Revert that, writes got slow.” (turn 2)",
        "I ran it in threads. That didn't help. The GIL is the limit. (turn 3)",
    ]
    assert record["decisions"] == ["I chose UTF-8. (turn 3)"]
    assert record["open_questions"] == [
        "It loads with `COPY`. I haven't tried it on the big file. (turn 3)",
        "Drop the old path (turn 3)",
    ]
    assert (record["next_action"], record["problems"]) == ("Batch the updates, e.g. by 500", [])


@pytest.mark.parametrize(
    ("answer", "exit_code", "expected"),
    [
        ("It is written.", 1, "Take up the failure of `pytest`"),
        ("Written. Shall I push it?", 0, "Get the person's answer to"),
        ("It is written.", 0, "The last request was answered"),
        (None, 0, "Finish the goal."),
    ],
)
def test_without_a_plan_it_passes_its_own_check(home_dir, answer, exit_code, expected):
    rollout = Rollout(home_dir).turn("Write the parser.")
    record = handoff(rollout.turn("Go on.", answer, [("pytest", "the end", exit_code)]))
    assert record["next_action"].startswith(expected)
    assert (record["problems"], record["failing_output"]) == ([], "the end" if exit_code else "")


def test_a_failure_that_was_fixed_is_not_passed_on(home_dir):
    rollout = Rollout(home_dir).turn("Find it.", commands=[("pytest -q one.py", "1 failed", 1)])
    rollout.turn("Fix it.", patches={"one.py": "x\n"})
    record = handoff(rollout.turn("Run the tests.", commands=[("pytest -q", "", 0)]))
    assert (record["checks_to_run"], record["failing_output"]) == (["pytest -q"], "")


def test_it_says_where_the_repository_stands(home_dir, tmp_path):
    repo = make_repo(tmp_path / "shop", {"a.py": "1\n"})
    for name in ("a.py", "new file.py"):
        (repo / name).write_text("2\n")
    assert handoff(Rollout(home_dir, cwd=str(repo)).turn("Look."))["repository"] == {
        "branch": "main",
        "head": git(repo, "log", "-1", "--format=%h %s").strip(),
        "uncommitted": ["a.py", "new file.py"],
    }


def test_long_text_is_cut_between_sentences_and_keeps_its_end():
    table = "| a | b |\n|---|---|\n" + "| 1 | 2 |\n" * 40
    text = f"It uses `a. b` now. {'More words here. ' * 40}\n\n{table}\nThe end matters."
    assert shortened(sentences(text), 60) == (
        "It uses `a. b` now. More words here. […] The end matters."
    )


@pytest.mark.parametrize(
    ("later", "is_goal"),
    [
        ("Now add a login page, and don't touch the API.", True),
        ("Archive the old orders.", True),
        ("The export crashes on empty rows.", True),
        ("Forget the typo. Write the release notes.", True),
        ("请给导出功能加上按日期筛选的选项,并更新文档。", True),
        ("Test it.", False),
        ("Commit that.", False),
        ("Never use tabs.", False),
        ("No, use semicolons.", False),
        ("Why was that needed?", False),
    ],
)
def test_the_goal_is_the_latest_request_for_new_work(home_dir, later, is_goal):
    first = "Fix the typo in the README."
    record = handoff(Rollout(home_dir).turn(first, "It is fixed.").turn(later, None))
    assert record["goal"] == record["task"] == (later if is_goal else first)
    assert (f"“{first}” → It is fixed. (turn 1)" in record["facts"]) == is_goal


@pytest.mark.parametrize(
    ("later", "answer", "patches", "is_goal"),
    [
        ("Write the pull request description.", "It fixes a leak.", None, False),
        ("Can you explain how the pool hands out connections?", "By a queue.", None, False),
        ("By the way, I never understood what the timeout is for.", "Hangs.", None, False),
        ("Write the pull request description.", None, None, True),
        ("Write a summary in NOTES.md.", "Written.", {"NOTES.md": "x\n"}, True),
        ("Explain the cache. Then remove it.", "May I?", None, True),
        ("Investigate the slow import.", "It is the index.", None, True),
    ],
)
def test_a_side_question_that_was_answered_is_not_the_goal(
    home_dir, later, answer, patches, is_goal
):
    first = "Fix the connection leak."
    rollout = Rollout(home_dir).turn(first, "It is fixed.", patches={"pool.py": "x\n"})
    record = handoff(rollout.turn(later, answer, patches=patches))
    assert record["goal"] == (later if is_goal else first)


@pytest.mark.parametrize(
    ("answer", "steps", "is_goal"),
    [
        ("Added.", ["Find the leak", "Load-test on staging"], False),
        ("Added. Run the load test on staging next.", [], False),
        ("Added.", ["Write the form", "Load-test on staging"], True),
        ("Added.", [], True),  # the plan was left behind
    ],
)
def test_a_finished_part_of_an_open_plan_is_not_the_goal(home_dir, answer, steps, is_goal):
    def turn(prompt, answer, steps):
        rollout.turn(prompt, None, patches={"pool.py": prompt})
        if steps:
            plan = json.dumps({"plan": [{"step": step, "status": "pending"} for step in steps]})
            rollout.response("function_call", name="update_plan", arguments=plan, call_id=prompt)
            rollout.response("function_call_output", call_id=prompt, output="Plan updated")
        rollout.answer(answer)
        rollout.event("task_complete", turn_id=rollout.turn_id, last_agent_message=answer)

    rollout = Rollout(home_dir)
    turn("Fix the leak.", "Begun.", ["Find the leak", "Load-test on staging"])
    turn("Add a counter.", answer, steps)
    assert handoff(rollout)["goal"] == ("Add a counter." if is_goal else "Fix the leak.")


def test_nothing_is_quoted_twice(home_dir):
    rollout = Rollout(home_dir).turn("Build the exporter. Keep the header.", "Built. Which format?")
    rollout.turn("Comma separated.", "It is set.\n\nNext steps:\n- Document it\n- Release it")
    record = handoff(rollout)
    del record["task"]  # the title
    for quote in ("Build the", "Keep the header", "Comma separated", "Document it", "Release it"):
        assert str(record).count(quote) == 1, quote


def test_an_order_that_was_withdrawn_is_not_passed_on(home_dir):
    rollout = Rollout(home_dir).turn("Drop the orders table.", "Next, drop the orders table.")
    record = handoff(rollout.turn("Stop. Never drop the orders table.", "Understood."))
    assert record["constraints"] == ["Stop. Never drop the orders table."]
    orders = [record[field] for field in ("task", "goal", "next_action", "open_questions")]
    assert "orders table" not in str(orders)
