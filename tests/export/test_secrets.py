"""Masking, and listing what to rotate. The keys are made up, and joined so that none is whole."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec import Struct

from codex_browser.masking.secrets import mask, masked
from tests.support.rollouts import Rollout

BODY = "Zq7vB3nK9xW2mT5rY8uP4cL6hD1fG0sJeA2b"
KEY = "sk-" + "proj-" + BODY


@pytest.mark.parametrize(
    "template",
    [
        "OPENAI_API_KEY=sk-{}", "ghp_{}", "github_pat_{}", "glpat-{}", "AIza{}", "xoxb-{}",
        "sk_live_{}", "npm_{}", "hf_{}", "Authorization: Bearer {}", "postgres://app:{}@db/shop",
        "https://x-access-token:{}@example.com/a.git", '{{"password": "{}"}}', "DB_PASSWORD={}",
        "aws_secret_access_key = {}", "eyJhbGciOiJI.eyJzdWIiOiIx.{}", "sk-\x1b[31m{}\x1b[0m",
        "-----BEGIN OPENSSH PRIVATE KEY-----\n{}\n-----END OPENSSH PRIVATE KEY-----",
        "-----BEGIN RSA PRIVATE KEY-----\n{}\n(output cut)", "İ é token: {}",
    ],
)  # fmt: skip
def test_a_likely_secret_is_masked(template):
    masked = mask(f"before {template.format(BODY)} after")
    assert BODY[4:-4] not in masked and "[masked]" in masked
    assert masked.startswith("before ") and masked.endswith(" after")


@pytest.mark.parametrize("start", ["sk-", "ghp_", "Bearer ", "redis://app:", "password="])
def test_a_secret_that_is_cut_short_is_masked(start):
    assert mask(f"use {start}{BODY[:7]}… later") == f"use {start}[masked]… later"


@pytest.mark.parametrize(
    "text",
    [
        "task-runner-with-a-long-name-2", "max_tokens = 128000000", "password = get_password()",
        "https://example.com:8080/a@b", "postgres://app:${PASSWORD}@db", "token = tokens[0]",
        "commit 2f3534dcf9abe38d6c4ae247df85ec37315271a1", "git@example.com:dev/shop.git",
        "Let me think about the token…",
    ],
)  # fmt: skip
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


class Box(Struct, frozen=True):
    held: object


def test_masked_reaches_into_structs_and_containers():
    def nested(text):
        return Box([{text: (Box(text), {text})}, 1, 2.5, True, None])

    assert masked(nested(KEY)) == nested("sk-[masked]")


@pytest.mark.parametrize("value", [KEY.encode(), Path(KEY), SimpleNamespace(key=KEY), iter([KEY])])
def test_masked_refuses_a_type_that_it_cannot_see_into(value):
    with pytest.raises(TypeError, match=type(value).__name__):
        masked(Box([value]))


@pytest.fixture
def leaky(home_dir):
    Rollout(home_dir).turn("Nothing to hide.")
    rollout = Rollout(home_dir).turn(f"{'word ' * 36}{KEY} opens it.")
    return rollout.turn("Look.", KEY, [(f"curl -u {KEY}", KEY, 0)], {".env": KEY}, KEY).id


@pytest.mark.parametrize("format_name", ["md", "html", "json"])
def test_exports_mask_by_default_and_say_that_it_is_best_effort(leaky, cli, format_name):
    command = "export", leaky, "--format", format_name, "--detail", "full"
    done = cli(*command)
    assert BODY[:6] not in done.stdout
    assert "best effort" in done.stderr
    assert cli(*command, "--no-mask").stdout.count(KEY) >= 6


def test_secrets_lists_sessions_and_turns_without_giving_them_away(leaky, cli):
    done = cli("secrets", "--json")
    assert [(s["id"], [f["turn"] for f in s["secrets"]]) for s in done.json] == [(leaky, [1, 2])]
    assert BODY[:6] not in done.stdout + cli("secrets").stdout


def test_a_handoff_has_no_secret(leaky, cli):
    assert BODY[:6] not in cli("handoff", leaky).stdout
