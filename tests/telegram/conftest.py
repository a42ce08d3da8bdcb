import pytest

from codex_browser.jobs import processes
from tests.support.git import make_repo
from tests.support.jobs import CHECK, StandIn, write_settings
from tests.support.mock_telegram import OWNER, MockTelegram
from tests.support.real_codex import FILES


@pytest.fixture
def api():
    with MockTelegram() as mock:
        yield mock


@pytest.fixture(autouse=True)
def configure(api, user_home):
    """The settings always name the mock, so that no test can reach Telegram."""

    def write(users=(OWNER["id"],), more=""):
        project = f'[jobs.projects.shop]\npath = "~/projects/shop"\nchecks = ["{CHECK}"]\n'
        write_settings(f'{project}[telegram]\napi_url = "{api.url}"\nusers = {list(users)}\n{more}')

    write()
    return write


@pytest.fixture
def agent(tmp_path, monkeypatch, user_home):
    make_repo(user_home / "projects/shop", FILES)
    # The stand-in has no runner, and the bot looks at its jobs from another thread.
    monkeypatch.setattr(processes, "has_runner", lambda job_id: True)
    return StandIn(tmp_path, monkeypatch)
