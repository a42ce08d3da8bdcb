"""Memory settings are read as Codex reads them."""

from contextlib import closing

import pytest

from codex_browser.sources.codex.memories import memory_settings
from tests.support.library import unindexed

OLD_NAME = "memories.no_memories_if_mcp_or_web_search = true\n"


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("features.memory_tool = true\n" + OLD_NAME, (True, True)),
        ("features.memory_tool = false\nfeatures.memories = true\n", (False, False)),
        ("memories.disable_on_external_context = false\n" + OLD_NAME, (False, False)),
    ],
)
def test_older_names_count_as_they_do_in_codex(codex, config, expected):
    (codex.home / "config.toml").write_text("features.plugins = false\n" + config)
    ours = memory_settings(unindexed().home.home)
    assert (ours.feature, ours.values["disable_on_external_context"]) == expected
    with closing(codex.server("-c", "analytics.enabled=false")) as server:
        features = server.call("experimentalFeature/list", limit=1000)["data"]
        memories = server.call("config/read")["config"]["memories"] or {}
    feature = next(each["enabled"] for each in features if each["name"] == "memories")
    assert (feature, bool(memories.get("disable_on_external_context"))) == expected


def test_a_profile_that_turns_memories_on_is_found_or_named(recording, cli):
    home = recording("memories-home").home
    (home / "config.toml").write_text("memories.max_rollout_age_days = 20\n")
    (home / "plain.config.toml").write_text('model = "gpt-5.4"\n')
    (home / "work.config.toml").write_text("features.memories = true\n")

    def eleven_days_old(*flags):
        found = cli("memories", "--now", "2026-12-25T15:15:00Z", "--json", *flags, home=home).json
        (session,) = [each for each in found["sessions"] if each["id"].endswith("2045")]
        return found["settings"]["profile"]["value"], session["state"]

    assert eleven_days_old() == ("work", "due")
    assert eleven_days_old("-p", "plain") == ("plain", "feature_off")
    assert "no profile “typo”" in cli("memories", "-p", "typo", home=home, check=False).stderr


def test_the_default_profile_of_an_older_codex_applies(home_dir):
    config = 'profile = "work"\n[profiles.work.features]\nmemories = true\n'
    (home_dir / "config.toml").write_text(config)
    settings = memory_settings(unindexed().home.home)
    assert (settings.feature, settings.profile) == (True, None)
