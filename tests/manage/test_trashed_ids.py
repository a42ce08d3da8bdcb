"""Whichever command meets the id of a session in the trash says where it is."""

from tests.support.cli import run_here
from tests.support.rollouts import Rollout

COMMANDS = [
    "show ID", "changes ID", "resume ID", "fork ID", "rewind ID --turn 1 --to back", "rename ID x",
    "pin ID", "unpin ID", "archive ID", "unarchive ID", "delete ID --yes", "export ID",
    "secrets ID", "journal ID", "handoff ID", "handoff check ID", "handoff start ID",
    "handoff verify ID", "handoff brief ID", "handoff decision ID x", "memories ID",
    "memories mode ID disabled", "doctor ID",
]  # fmt: skip


def test_every_command_says_that_an_id_is_in_the_trash(home_dir):
    session = Rollout(home_dir).turn("Hello.").id
    run_here("delete", session, "--yes")
    for command in COMMANDS:
        done = run_here(*command.replace("ID", session).split(), check=False)
        assert "in the trash" in done.stdout + done.stderr, command
