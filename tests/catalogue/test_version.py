"""The index's version follows exactly the code that fills it."""

import shutil
import subprocess
import sys
from pathlib import Path

import grimp
import pytest

from codex_browser.catalogue import version

PACKAGE = Path(version.__file__).parents[1]
# What turns sessions into rows and words. The rest of the catalogue only decides when.
FILLERS = ["catalogue.indexing", "search.shard_writer", "changes.changed_files"]


def imported_files():
    graph = grimp.build_graph("codex_browser", exclude_type_checking_imports=True, cache_dir=None)
    modules = {f"codex_browser.{name}" for name in FILLERS}
    for module in list(modules):
        modules |= graph.find_upstream_modules(module)
    paths = {Path(*module.split(".")[1:]).as_posix() + ".py" for module in modules}
    return {path for path in paths if (PACKAGE / path).is_file()}


def test_the_list_of_filling_code_is_what_indexing_imports():
    folders = tuple(name for name in version.FILLING_CODE if name.endswith("/"))
    outside_folders = {path for path in imported_files() if not path.startswith(folders)}
    assert set(version.FILLING_CODE) == outside_folders.union(folders)


@pytest.mark.slow
def test_only_a_change_to_that_code_changes_the_version(tmp_path):
    def version_after_editing(name):
        with (package / name).open("a") as module:
            module.write("# A comment.\n")
        script = "from codex_browser.catalogue.version import code_version; print(code_version())"
        return int(subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path))

    package = shutil.copytree(PACKAGE, tmp_path / "codex_browser")
    assert version_after_editing("base/clipboard.py") == version.code_version()
    assert version_after_editing("search/ranking.py") == version.code_version()
    edited = ["changes/changed_files.py", "sources/codex/__init__.py", "search/tokenizer.py"]
    assert len({version.code_version(), *map(version_after_editing, edited)}) == 4
