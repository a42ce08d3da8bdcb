"""Install a wheel, and the committed tree by its git URL, with pip and with uv; then run each."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.recordings import Recording, extract_recordings
from tests.support.tmux import Terminal

ROOT = Path(__file__).parents[1]


def run(*argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def with_pip(source, folder):
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--quiet", "--disable-pip-version-check", source)


def with_uv(source, folder):
    places = {"UV_TOOL_DIR": str(folder / "tools"), "UV_TOOL_BIN_DIR": str(folder / "bin")}
    uv = (sys.executable, "-m", "uv", "tool", "install", "--quiet", "--python", sys.executable)
    run(*uv, source, env=os.environ | places)


def try_out(program, recording, user):
    user.mkdir()
    env = {"HOME": str(user), "CODEX_HOME": str(recording.home), "PATH": os.defpath}
    env |= {f"XDG_{kind}_HOME": str(user) for kind in ("CACHE", "CONFIG", "DATA", "STATE")}
    listed = json.loads(run(program, "list", "--all", "--json", env=env, cwd=user))
    assert len(listed) == len(recording.sessions)
    assert "<style>" in run(
        program, "export", listed[0]["id"], "--format", "html", env=env, cwd=user
    )
    for words, text in ((["demo"], "Needs you"), ([], f"{len(listed)} sessions")):
        with closing(Terminal([program, *words], cwd=user, env=env)) as screen:
            assert "╭─ Sessions" in screen.wait_for(text), "the stylesheet draws this frame"
            screen.press("q")
            screen.wait_for("[exited 0]")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        recording = Recording.copy(extract_recordings(scratch / "all") / "0.177.3", scratch)
        run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", scratch, ROOT)
        sources = {"wheel": next(scratch.glob("*.whl")), "git": f"git+{ROOT.as_uri()}"}
        for kind, source in sources.items():
            for install in (with_pip, with_uv):
                folder = scratch / f"{kind}-{install.__name__}"
                install(source, folder)
                try_out(folder / "bin/codex-browser", recording, folder / "user")
                print(f"The {kind} install {install.__name__.replace('_', ' ')} works.")
