"""What Copilot CLI, Gemini CLI and Pi have in common: a session is just its files."""

import random
import subprocess
import sys

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.sources import registry
from tests.support.file_recordings import HOMES, VERSIONS, contents, install

RECORDINGS = [(agent, version) for agent in VERSIONS for version in VERSIONS[agent]]
NEWEST = [(agent, versions[-1]) for agent, versions in VERSIONS.items()]


def source_of(agent):
    return registry.open_source(registry.usual_home(registry.driver_named(agent)))


@pytest.mark.parametrize(("agent", "version"), RECORDINGS)
def test_recorded_sessions_are_read_as_they_happened(cli, user_home, agent, version):
    truths = install(agent, version, user_home)
    listed = cli("list", "--all", "--json").json
    main_ids = [each["id"] for each in listed if not each["parent"]]
    assert sorted(main_ids) == sorted(truth["id"] for truth in truths.values())
    for label, truth in truths.items():
        shown = cli("show", truth["id"], "--json").json
        for name in ("cwd", "name", "forked_from", "compactions"):
            assert truth[name] in (shown[name], None), (label, name)
        assert truth["last_usage"] in (shown["context_tokens"], None), label
        undone = [turn["prompt"] for turn in shown["turns"] if turn["undone"]]
        assert undone == [turn["prompt"] for turn in truth["removed_turns"] or ()]
        live = [turn for turn in shown["turns"] if not turn["undone"]]
        for turn, real in zip(live, truth["turns"], strict=True):
            for name in ("prompt", "status", "inherited"):
                assert real[name] in (turn[name], None), (label, name)
            assert not real["final"] or turn["answer"] == real["final"]
            ran = [(each["command"], each["exit_code"]) for each in turn["commands"]]
            for command in real["commands"] or ():
                is_recorded = (command["command"], command["exit_code"]) in ran
                # Before 0.72, Gemini CLI writes a call only once it has ended.
                assert is_recorded or (label, agent) == ("killed", "gemini"), label
    assert cli("search", "boilerplatize", "--json").json == []
    (report,) = [each for each in cli("doctor", "--json").json["homes"] if each["agent"] == agent]
    assert not (report["unreadable"] or report["damaged"] or report["unknown_records"])


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "version"), RECORDINGS)
def test_a_growing_file_reads_as_the_whole_one_does(user_home, agent, version):
    install(agent, version, user_home)
    source = source_of(agent)
    dice = random.Random(1)

    def scan(unit, earlier):
        return source.scan(source.current(unit), earlier, lambda passage, entries: None)

    for unit in source.units().units:
        if unit.path.endswith(".jsonl"):
            whole = scan(unit, None)
            with open(unit.path, "rb") as file:
                lines = file.readlines()
            # Gemini writes a compaction's summary and its acceptance at once.
            ends = [end for end in range(1, len(lines)) if b"Summary: " not in lines[end - 1]]
            ends = [end for end in ends if b"Got it. Thanks" not in lines[end]]
            outline = None
            for end in [*sorted(dice.sample(ends, min(4, len(ends)))), len(lines)]:
                with open(unit.path, "wb") as file:
                    file.writelines(lines[:end])
                outline = scan(unit, outline)
            assert outline.passages == whole.passages
            assert outline.session == whole.session


@pytest.mark.parametrize(("agent", "version"), NEWEST)
def test_a_delete_takes_one_session_and_can_be_undone(cli, user_home, agent, version):
    session_id = install(agent, version, user_home)["tools"]["id"]
    home = user_home / HOMES[agent]
    before = contents(home)
    cli("delete", session_id, "--yes")
    in_names = session_id[:8] if agent == "gemini" else session_id
    others = [path for path in before if in_names not in str(path) or "-locks" in str(path)]
    assert contents(home) == {path: before[path] for path in others}
    assert session_id not in [each["id"] for each in cli("list", "--all", "--json").json]
    cli("restore", session_id)
    assert contents(home) == before


@pytest.mark.parametrize("agent", VERSIONS)
@pytest.mark.parametrize("prompt", ["/clear", "!rm x", "@ secret", "--yolo"])
def test_a_prompt_cannot_begin_as_a_command(agent, prompt):
    launch = source_of(agent).launcher().start("/shop", prompt, read_only=False)
    assert launch.arguments[-1].endswith(f"\\{prompt}")


@pytest.mark.parametrize(
    ("agent", "sent"),
    [("copilot", r"\@ a \@ b dev@c @@ -1"), ("gemini", r"\@a \@b dev\@c \@\@ -1")],
)
def test_a_prompt_names_no_file_to_attach(agent, sent):
    launch = source_of(agent).launcher().start("/shop", r"@a \@b dev@c @@ -1", read_only=False)
    assert launch.arguments[-1].endswith(f"={sent}")


@pytest.mark.parametrize("agent", ["copilot", "gemini"])
def test_a_read_only_start_is_refused(agent):
    with pytest.raises(BrowserError, match="cannot be held to reading"):
        source_of(agent).launcher().start("/shop", "Verify", read_only=True)


def test_no_parser_is_loaded_for_an_absent_agent():
    code = (
        "import sys; from codex_browser.cli.main import main; main(['list']); print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "codex_browser.sources.registry" in done.stdout.split()
    packages = tuple(f"codex_browser.sources.{agent}." for agent in VERSIONS)
    assert not [module for module in done.stdout.split() if module.startswith(packages)]
