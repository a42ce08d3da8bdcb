"""Claude Code's settings files."""

import os
from pathlib import Path

from codex_browser.repos import git_folder
from codex_browser.sources.claude import SETTINGS_FILE

LOCAL_SETTINGS_FILE = "settings.local.json"


def project_files(directory: str) -> list[str]:
    """Return the project's settings files that may apply in a directory, the strongest first."""
    folders = [Path(directory)]
    if found := git_folder(directory):
        root, git_dir = found
        folders += [root, git_dir.parent]  # a worktree shares the main checkout's local settings
    paths = []
    for folder in dict.fromkeys(folders):
        paths.append(os.path.join(folder, ".claude", LOCAL_SETTINGS_FILE))
        paths.append(os.path.join(folder, ".claude", SETTINGS_FILE))
    return list(filter(os.path.isfile, paths))
