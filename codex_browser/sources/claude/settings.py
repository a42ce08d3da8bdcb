"""Claude Code's settings files, and the period after which it deletes old transcripts."""

import os
from pathlib import Path

from codex_browser.base.repos import git_folder
from codex_browser.sources.claude import AGENT, SETTINGS_FILE
from codex_browser.sources.json_file import JsonFile
from codex_browser.sources.records import Json

LOCAL_SETTINGS_FILE = "settings.local.json"
MANAGED_FILES = (
    "/etc/claude-code/managed-settings.json",
    "/Library/Application Support/ClaudeCode/managed-settings.json",
)


def read_settings(path: str) -> Json:
    """Return a file's settings: none if it does not exist. Raise if it cannot be read."""
    return dict(JsonFile(path, AGENT.title).value)


def project_files(directory: str) -> list[str]:
    """Return the project's settings files that may apply in a directory, the strongest first."""
    folders = [Path(directory)]
    if located := git_folder(directory):
        root, git_dir = located
        folders += [root, git_dir.parent]  # a worktree shares the main checkout's local settings
    paths = []
    for folder in dict.fromkeys(folders):
        paths.append(os.path.join(folder, ".claude", LOCAL_SETTINGS_FILE))
        paths.append(os.path.join(folder, ".claude", SETTINGS_FILE))
    return list(filter(os.path.isfile, paths))
