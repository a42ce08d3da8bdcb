"""Opening a file at a line, in the way that each editor takes."""

import sys

import pytest

from codex_browser.base.editor import edit


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in editor is a shell script")
@pytest.mark.parametrize(
    ("editor", "expected"),
    [
        ("nvim", ["+41", "{path}"]),
        ("code --wait", ["--wait", "--goto", "{path}:41"]),
        ("hx", ["{path}:41"]),
        ("idea", ["--line", "41", "{path}"]),
    ],
)
def test_the_line_is_given_and_the_path_stays_one_word(tmp_path, monkeypatch, editor, expected):
    program = tmp_path / editor.split()[0]
    program.write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > {tmp_path}/words\n')
    program.chmod(0o700)
    monkeypatch.setenv("EDITOR", f"{tmp_path}/{editor}")
    monkeypatch.chdir(tmp_path)
    edit("-a $(b) {c}.py", 41)
    path = tmp_path / "-a $(b) {c}.py"
    words = (tmp_path / "words").read_text().splitlines()
    assert words == [word.format(path=path) for word in expected]
