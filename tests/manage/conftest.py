from contextlib import closing

import pytest

from tests.support.rollouts import Rollout


@pytest.fixture
def two(home_dir):
    gateway = Rollout(home_dir, cwd="/nowhere/api-gateway", branch="feature/login")
    gateway.turn("rapid nightly job", patches={"src/view.tsx": "a\n", "pool.pyi": "a\n"})
    shop = Rollout(home_dir, cwd="/nowhere/shop").turn(
        "keep the cart", patches={"db/pool.py": "a\n"}
    )
    return gateway, shop


@pytest.fixture
def manage(cli, codex):
    """The command line, with the real Codex."""
    return lambda *args, **options: cli("--codex", codex.binary, *args, **options)


@pytest.fixture
def finished(codex):
    """`finished("Prompt", …)` is the id of a session that Codex has closed again."""

    def make(*prompts, **params):
        thread = codex.start(**params)
        for prompt in prompts:
            thread.turn(prompt)
        thread.close()
        return thread.id

    return make


@pytest.fixture
def agreed(manage, codex):
    """Our active and archived ids, having checked that Codex lists the same."""

    def lists():
        ours = manage("list", "--all", "--json").json
        found = [{s["id"] for s in ours if s["archived"] == each} for each in (False, True)]
        with closing(codex.server()) as server:
            assert found == [set(server.listed()), set(server.listed(archived=True))]
        return tuple(found)

    return lists
