"""A submodule that cannot be copied stays an empty folder, and nothing else is touched."""

import pytest

from codex_browser.changes.work_branch import fill_submodules
from tests.support.git import git, make_repo


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "shop", {"a.txt": "a\n"})


def copy_with_submodule(tmp_path, commit):
    copy = make_repo(tmp_path / "copy", {"a.txt": "a\n"})
    git(copy, "update-index", "--add", "--cacheinfo", f"160000,{commit},library")
    return copy


def test_a_commit_that_the_submodule_lacks_leaves_no_half_made_repository(repo, tmp_path):
    make_repo(repo / "library", {"rate.txt": "21\n"})
    copy = copy_with_submodule(tmp_path, "1" * 40)
    (copy / "library").mkdir()
    assert fill_submodules(str(repo), str(copy)) == ["library"]
    assert list((copy / "library").iterdir()) == []


def test_the_outer_repository_does_not_stand_in_for_a_submodule(repo, tmp_path):
    (repo / "library").mkdir()
    copy = copy_with_submodule(tmp_path, git(repo, "rev-parse", "HEAD"))
    (copy / "library").mkdir()
    assert fill_submodules(str(repo), str(copy)) == ["library"]


def test_nothing_is_written_through_a_link(repo, tmp_path):
    library = make_repo(repo / "library", {"rate.txt": "21\n"})
    copy = copy_with_submodule(tmp_path, git(library, "rev-parse", "HEAD"))
    outside = tmp_path / "outside"
    outside.mkdir()
    (copy / "library").symlink_to(outside)
    fill_submodules(str(repo), str(copy))
    assert list(outside.iterdir()) == []
