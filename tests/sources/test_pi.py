"""Pi's sessions, and with them the reading of logs that other agents share."""

import json

SESSION_ID = "01a2c370-0000-7000-8000-000000000001"


class Log:
    """A session's file, written a record at a time."""

    def __init__(self, user_home, name=SESSION_ID, **header):
        self.path = user_home / f".pi/agent/sessions/--shop--/2026-03-02_{name}.jsonl"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.count = 0
        self.write(**{"type": "session", "id": SESSION_ID, "cwd": "/shop", **header})

    def write(self, **record):
        self.count += 1
        record.setdefault("timestamp", f"2026-03-02T09:{self.count // 60:02}:{self.count % 60:02}Z")
        with self.path.open("a") as file:
            print(json.dumps(record), file=file)

    def message(self, role, content, record_id=None, **fields):
        record = {"id": record_id} if record_id else {}
        self.write(type="message", message={"role": role, "content": content, **fields}, **record)

    def reply(self, words, record_id=None):
        content = [{"type": "text", "text": words}]
        usage = {"input": 1000, "output": 10}
        self.message("assistant", content, record_id, stopReason="stop", usage=usage)

    def turn(self, prompt):
        self.message("user", prompt)
        self.reply("Done.")


def prompts(cli):
    return [turn["prompt"] for turn in cli("show", SESSION_ID, "--json").json["turns"]]


def test_a_file_that_grows_or_is_rewritten_is_read_again(cli, user_home):
    log = Log(user_home)
    log.turn("One")
    log.message("user", "Two")
    assert prompts(cli) == ["One", "Two"]
    log.reply("Late.")
    log.turn("Three")
    turns = cli("show", SESSION_ID, "--json").json["turns"]
    assert [turn["answer"] for turn in turns] == ["Done.", "Late.", "Done."]
    log.path.write_text(log.path.read_text().replace("One", "Uno, now longer"))
    assert prompts(cli) == ["Uno, now longer", "Two", "Three"]
    log.path.write_text("".join(log.path.read_text().splitlines(keepends=True)[:3]))
    assert prompts(cli) == ["Uno, now longer"]


def test_a_long_turn_is_cut_between_calls(cli, user_home):
    log = Log(user_home)
    log.message("user", "Print a lot")
    for number in range(12):
        call = {"type": "toolCall", "id": str(number), "name": "bash"}
        log.message("assistant", [call | {"arguments": {"command": f"print {number}"}}])
        log.message("toolResult", "word " * 20_000, toolCallId=str(number))
    log.reply("Printed.")
    (turn,) = cli("show", SESSION_ID, "--json").json["turns"]
    assert turn["status"] == "completed"
    assert [len(command["output"]) for command in turn["commands"]] == [100_000] * 12


def test_damage_is_counted_and_the_rest_is_read(cli, user_home):
    log = Log(user_home)
    log.turn("One")
    with log.path.open("a") as file:
        file.write('{"type": "mess\n{"type": "message", "message": 7}\n')
    log.turn("Two")
    assert prompts(cli) == ["One", "Two"]
    assert cli("show", SESSION_ID, "--json").json["skipped_lines"] == 2


def test_a_request_that_is_written_twice_counts_once(cli, user_home):
    log = Log(user_home)
    for prompt in ("One", "Two"):
        log.message("user", prompt)
        log.reply("Done.", record_id="same")
    log.turn("Three")
    assert cli("stats", "--json").json["total"]["tokens"]["input"] == 2000


def test_an_old_fork_is_matched_to_its_source_by_the_name_of_the_file(cli, user_home):
    source = Log(user_home, name="01a2c370-0000-7000-8000-00000000000a")
    source.turn("One")
    moved = f"/elsewhere/{source.path.name}"
    Log(user_home, name="fork", id="fork-1", branchedFrom=moved).turn("Two")
    assert cli("show", "fork-1", "--json").json["forked_from"] == SESSION_ID


def test_resume_names_the_file(cli, user_home, tmp_path):
    log = Log(user_home, cwd=str(tmp_path))
    log.turn("One")
    launch = cli("resume", SESSION_ID, "--no-launch", "--json").json
    assert launch["cwd"] == str(tmp_path)
    assert launch["command"].endswith(f"pi --session {log.path}")


def test_sessions_are_found_where_the_settings_or_the_variable_move_them(cli, user_home):
    log = Log(user_home)
    log.turn("One")
    (moved := user_home / "moved").mkdir()
    log.path.rename(moved / f"2026-03-02T09-00-00-000Z_{SESSION_ID}.jsonl")
    variable = {"PI_CODING_AGENT_SESSION_DIR": str(moved)}
    assert cli("list", "--json").json == []
    assert [each["id"] for each in cli("list", "--json", env=variable).json] == [SESSION_ID]
    (user_home / ".pi/agent/settings.json").write_text('{"sessionDir": "~/moved"}')
    command = cli("resume", SESSION_ID, "--no-launch").stdout
    assert f"PI_CODING_AGENT_SESSION_DIR={moved} pi --session {moved}" in command
