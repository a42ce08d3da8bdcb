"""From a place in the code to its hunk on the screen."""

import pytest

from tests.support.git import git, make_repo
from tests.support.rollouts import Rollout
from tests.support.screen import open_screen

pytestmark = pytest.mark.slow

LIMITS = "".join(f"LIMIT_{number} = {number}\n" for number in range(1, 200))


@pytest.fixture
def repo(tmp_path, home_dir):
    path = make_repo(tmp_path / "shop", {"README.md": "# Shop\n"})
    files = {"db/pool.py": "first = 1\n", "limits.py": LIMITS}
    (path / "db").mkdir()
    for name, text in files.items():
        (path / name).write_text(text)
    session = Rollout(home_dir, cwd=path, commit=git(path, "rev-parse", "HEAD"))
    session.turn("Set the limits.", patches=files).turn("Thanks.")
    Rollout(home_dir).turn("Why does limits.py:123: ValueError happen?")
    return path


async def test_a_pasted_place_lands_on_its_hunk_and_an_error_that_holds_one_is_searched(repo):
    async with open_screen() as screen:
        await screen.search("limits.py:123")
        await screen.sees("Why limits.py:123", "123 + LIMIT_123 = 123")
        assert (screen.titles, screen.turn, screen.main.reading) == (["Set the limits."], 1, True)
        await screen.search("limits.py:123: ValueError")
        assert screen.titles[0].startswith("Why does")
        await screen.search("pool.py:1")
        await screen.sees("Why db/pool.py:1", "1 + first = 1")
        await screen.search(f"{repo}/README.md:1")
        await screen.sees("No session wrote README.md:1")


async def test_a_narrow_screen_opens_on_the_hunk(repo):
    async with open_screen(size=(80, 24), query=f"{repo}/limits.py:77") as screen:
        await screen.sees("77 + LIMIT_77 = 77")


async def test_a_shell_edit_is_not_denied(repo, home_dir):
    (repo / "README.md").write_text("# Store\n")
    session = Rollout(home_dir, cwd=repo, commit=git(repo, "rev-parse", "HEAD"))
    session.turn("Rename it.", commands=[("sed -i s/Shop/Store/ README.md",)])
    async with open_screen() as screen:
        await screen.search(f"{repo}/README.md:1")
        await screen.sees("It is not known who wrote README.md:1", "perhaps by a shell command")
        assert screen.titles == ["Rename it."]
