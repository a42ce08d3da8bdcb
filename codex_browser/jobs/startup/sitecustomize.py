"""Makes a check's Python import the job's branch where an editable install names a checkout.

This folder is on the check's PYTHONPATH, so the project's own Python runs this file as it starts.
That may be an old one, without codex-browser.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType

BRANCH = os.environ.get("CODEX_BROWSER_BRANCH_CHECKOUT", "")
CHECKOUTS = os.environ.get("CODEX_BROWSER_OTHER_CHECKOUTS", "").splitlines()


def is_within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


def on_branch(path: str) -> str:
    """Return the branch's copy of a path in another checkout, and any other path as it is."""
    real = os.path.realpath(path)
    if is_within(real, BRANCH):
        return path
    for checkout in sorted(CHECKOUTS, key=len, reverse=True):
        if is_within(real, checkout) and not is_installed(real, checkout):
            return BRANCH + real[len(checkout) :]
    return path


def is_installed(path: str, checkout: str) -> bool:
    """Return whether the path belongs to a Python or an environment inside the checkout."""
    if "site-packages" in path.split(os.sep):
        return True
    standard_library = os.path.dirname(os.path.realpath(os.__file__))
    return is_within(path, standard_library) and is_within(standard_library, checkout)


class BranchFinder:
    """Asks the other finders, and moves what they find in another checkout to the branch."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                return self.moved(spec)
        return None

    def moved(self, spec: importlib.machinery.ModuleSpec) -> importlib.machinery.ModuleSpec | None:
        if not spec.has_location or spec.origin is None:
            return spec
        origin = on_branch(spec.origin)
        if origin == spec.origin:
            return spec
        if not os.path.exists(origin):
            raise ModuleNotFoundError(f"{spec.name} is not on the job's branch", name=spec.name)
        return importlib.util.spec_from_file_location(spec.name, origin)


def run_next_sitecustomize() -> None:
    """Run the file of this name that ours hides, if there is one."""
    here = os.path.dirname(__file__)
    others = [folder for folder in sys.path if folder != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if BRANCH and __name__ == "sitecustomize":
    sys.path[:] = [on_branch(folder) for folder in sys.path]
    sys.meta_path.insert(0, BranchFinder())
    run_next_sitecustomize()
