"""Seeded fuzzing of the readers. FUZZ_RUNS sets how many seeds each one gets."""

import io
import json
import os
import random

import pytest

from codex_browser.changes.diffs import combine, recorded_diff
from codex_browser.changes.hunks import apply_hunks
from codex_browser.export import exporter
from codex_browser.export.document import Document
from codex_browser.sources.codex.rollout.calls import script_calls
from codex_browser.sources.codex.rollout.outputs import unwrap
from codex_browser.sources.codex.rollout.records import read_header
from codex_browser.sources.codex.rollout.scanner import scan
from codex_browser.sources.codex.rollout.translator import replay
from codex_browser.sources.file_changes import parse_patch
from tests.support.library import indexed, transcript_of
from tests.support.recordings import VERSIONS

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("FUZZ_RUNS", 1)))
ODD_VALUES = [
    None, True, -1, 2**63, 1e308, 0.5, "", "x", "\0", "9999-12-31T23:59:59Z", [], {}, [None],
    [[]], ["x"], [{}], {"type": "x"},
]  # fmt: skip
PIECES = [
    "*** Begin Patch\n", "*** End Patch\n", "*** Add File: ", "*** Update File: ", "*** Move to: ",
    "*** Delete File: ", "*** End of File\n", "@@", "@@ -1,2 +1,2 @@\n", "@@ -99 +0,0 @@\n", "\n",
    "+", "-", " ", "a", "../", "C:\\", "\r", "\\", "tools.exec_command(", "{", "}", "[", "]", ":",
    ",", ")", '"', "'", "`", "${", "cmd", "Wall time: 1 seconds\n", "Output:\n", "Exit code: 1\n",
    '{"output":', '"metadata":', "1", "null",
]  # fmt: skip


def mutated(value, dice):
    """With one part, at any depth, missing or of another type."""
    if not value or not isinstance(value, dict | list) or dice.random() < 0.1:
        return dice.choice(ODD_VALUES)
    key = dice.choice(list(value) if isinstance(value, dict) else range(len(value)))
    key = "payload" if "payload" in value and dice.random() < 0.8 else key
    if dice.random() < 0.15:
        del value[key]
    else:
        value[key] = mutated(value[key], dice)
    return value


def mangled(data, dice):
    lines = []
    for line in data.split(b"\n")[:-1]:
        roll = dice.random()
        if roll < 0.3:
            line = json.dumps(mutated(json.loads(line), dice)).encode()
        elif roll < 0.32:
            line = line[: dice.randrange(len(line))]
        elif roll < 0.36 and lines:
            line = dice.choice(lines)
        lines.append(line)
    return b"\n".join([*lines, b""])


@pytest.mark.parametrize("seed", SEEDS)
def test_mangled_rollouts_are_indexed_and_exported(recording, seed):
    dice, home = random.Random(seed), recording(VERSIONS[-1 - seed % len(VERSIONS)]).home
    paths = sorted(home.rglob("rollout-*.jsonl"))
    for path in paths:
        path.write_bytes(mangled(path.read_bytes(), dice))
    library = indexed(home)
    assert {name for s in library.sessions.values() for name in s.files} >= set(map(str, paths))
    for session in library.sessions:
        transcript = transcript_of(library, session)
        for name in exporter.FORMATS:
            document = Document(transcript, transcript.turns, "full")
            assert "".join(exporter.render(library, document, name))


@pytest.mark.parametrize("version", VERSIONS)
def test_a_passage_read_from_its_ranges_is_the_one_that_was_scanned(pristine_recordings, version):
    for path in (pristine_recordings / version).rglob("rollout-*.jsonl"):
        stream, passages = io.BytesIO(path.read_bytes()), []
        header = read_header(stream, str(path))
        scanned = {part.number: entries for part, entries in scan(stream, header, passages)}
        assert [replay(stream, each).entries() for each in passages] == list(scanned.values())


@pytest.mark.parametrize("seed", SEEDS)
def test_no_patch_script_or_output_is_a_crash(seed):
    dice, changes = random.Random(seed), 0
    for _ in range(3000):
        text = "".join(dice.choices(PIECES, k=dice.randrange(40)))
        assert len(script_calls(text)) <= text.count("tools.")
        assert len(unwrap(text).text) <= len(text)
        found = parse_patch(f"*** Begin Patch\n{dice.choice(PIECES[2:6])}{text}", "/repo")
        for diff in combine(map(recorded_diff, found)):
            assert diff.patch.startswith("diff --git ")
            assert isinstance(apply_hunks("a\n\n-\n", diff.hunks), str | None)
        changes += len(found)
    assert changes > 1000
