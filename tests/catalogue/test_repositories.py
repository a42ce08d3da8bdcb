"""One identity for each repository: in the list, in `repo:`, in sums and in what is deleted."""

import shutil

import pytest

from codex_browser.changes.repository_paths import in_scope
from tests.support.cli import run_here
from tests.support.git import git, make_repo
from tests.support.library import indexed
from tests.support.rollouts import Rollout


def repository(path, remote=None):
    make_repo(path, {"README.md": "# Read me\n"})
    if remote:
        git(path, "remote", "add", "origin", remote)
    return path


def found(query):
    return {session["id"] for session in run_here("search", query, "--json").json}


def labels():
    return sorted(row["label"] for row in run_here("stats", "--by", "repo", "--json").json["rows"])


@pytest.fixture(params=["remotes", "folders"])
def twins(request, user_home, home_dir):
    """A session in each of two repositories that are called backend."""
    sessions = []
    for owner in ("acme", "globex"):
        remote = f"git@example.com:{owner}/backend.git" if request.param == "remotes" else None
        folder = repository(user_home / owner / "backend", remote)
        sessions.append(Rollout(home_dir, cwd=folder).turn("Fix the login."))
    return sessions


def test_two_repositories_with_one_name_are_counted_and_found_apart(twins):
    acme, globex = twins
    listed = run_here("list", "--json").json
    assert [session["repo"] for session in listed] == ["backend", "backend"]
    assert len({session["repo_id"] for session in listed}) == 2
    assert labels() == ["acme/backend", "globex/backend"]
    assert found("repo:backend") == {acme.id, globex.id}
    assert found("repo:Acme/backend") == found("repo:~/acme/backend") == {acme.id}
    shares = run_here("usage", "--json").json["by_repo"]
    assert {share["label"]: found(share["query"]) for share in shares} == {
        "acme/backend": {acme.id},
        "globex/backend": {globex.id},
    }


def test_a_change_refuses_a_name_that_fits_two_repositories(twins, cli):
    acme, globex = twins
    refused = cli("delete", "--query", "repo:backend", "--dry-run", check=False)
    assert refused.returncode == 1
    assert "Give one of repo:acme/backend, repo:globex/backend." in refused.stderr
    planned = cli("delete", "--query", "repo:acme/backend", "--dry-run", "--json").stdout
    assert acme.id in planned
    assert globex.id not in planned


@pytest.mark.slow
@pytest.mark.parametrize("remote", ["https://me@example.com/Acme/shop.git", None])
def test_worktrees_and_clones_are_one_even_once_removed(user_home, home_dir, remote):
    shop = repository(user_home / "shop", remote)
    git(shop, "worktree", "add", user_home / "feature")
    git(user_home, "clone", shop, "copy")
    for folder in ("shop", "shop/api", "feature", "feature/api", "copy"):
        Rollout(home_dir, cwd=user_home / folder).turn("Work.")
    assert labels() == ["shop"]

    git(shop, "worktree", "remove", user_home / "feature")
    shutil.rmtree(user_home / "copy")
    shutil.rmtree(user_home / ".cache")
    assert labels() == ["shop"]
    assert len(found("repo:shop")) == 5
    assert all(map(in_scope("repository", str(shop)), indexed().sessions.values()))


def test_a_session_without_a_remote_joins_those_that_recorded_one_in_its_folder(home_dir):
    Rollout(home_dir, cwd="/gone/shop").turn("Before it had a remote.")
    Rollout(home_dir, cwd="/gone/shop", repo_url="git@example.com:acme/shop.git").turn("After.")
    assert {each["repo_id"] for each in run_here("list", "--json").json} == {
        "example.com/acme/shop"
    }


def test_a_folder_that_now_holds_another_repository_does_not_join_the_two(user_home, home_dir):
    folder = repository(user_home / "backend")
    old = Rollout(home_dir, cwd=folder, repo_url="git@example.com:acme/backend.git").turn("Old.")
    Rollout(home_dir, cwd=folder).turn("New.")
    assert found("repo:acme/backend") == {old.id}
