"""A session's own tokens are those of its own requests, whatever Codex's running total does."""

import json

import pytest

from codex_browser.stats.context_usage import own_usage
from tests.support.library import indexed, transcript_of


def requested(paths):
    """Counts are repeated, but no two requests leave the same total."""
    records = (json.loads(line)["payload"] for path in paths for line in path.open())
    counts = [
        each["info"] for each in records if each.get("type") == "token_count" and each["info"]
    ]
    requests = {str(count["total_token_usage"]): count["last_token_usage"] for count in counts}
    return [sum(each[n] for each in requests.values()) for n in ("input_tokens", "output_tokens")]


@pytest.mark.parametrize(
    ("version", "labels"),
    [("0.147.0", ["fork-paginated-nested", "fork-paginated-early"]), ("0.177.3", ["undo"])],
)
def test_pointer_forks_and_reverts_count_each_request_once(recording, version, labels):
    recorded = recording(version)
    browser = indexed(recorded.home)
    for label in labels:
        spent = own_usage(transcript_of(browser, recorded.id(label)).turns)
        assert [spent.input, spent.output] == requested(recorded.files(label)), label
