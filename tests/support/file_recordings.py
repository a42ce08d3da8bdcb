"""The recorded homes of Copilot CLI, Gemini CLI and Pi."""

import json
import tarfile
import tempfile
from pathlib import Path

DATA = Path(__file__).parents[1] / "data"
HOMES = {"copilot": ".copilot", "gemini": ".gemini", "pi": ".pi/agent"}
VERSIONS = {
    "copilot": ("1.0.20", "1.0.102"),
    "gemini": ("0.30.0", "0.58.0", "0.72.0"),
    "pi": ("0.30.2", "1.11.0"),
}


def install(agent, version, user_home):
    """Put a recorded home in its agent's usual place, and return the truth by label."""
    home = user_home / HOMES[agent]
    home.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=user_home) as scratch:
        with tarfile.open(DATA / f"{agent}.tar.xz") as archive:
            members = [each for each in archive if each.name.startswith(f"{version}/")]
            archive.extractall(scratch, members, filter="data")
        Path(scratch, version, "home").rename(home)
        expected = json.loads(Path(scratch, version, "expected.json").read_bytes())
    return {session["label"]: session for session in expected["sessions"] if session["id"]}


def append(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        for record in records:
            print(json.dumps(record), file=file)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
