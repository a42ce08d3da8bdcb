"""A fork's long outputs lie in its source's folder, and have to outlive it."""

import uuid

import pytest

from tests.support.claude_recordings import browse, entries_of
from tests.support.cli import run_here


@pytest.fixture
def source(recorded):
    """The recorded transcript that has a long output."""
    (folder,) = recorded().home.glob("projects/*/*/tool-results")
    return folder.parent.with_suffix(".jsonl")


def fork(transcript):
    path = transcript.with_stem(str(uuid.uuid4()))
    old, new = (f'"sessionId":"{each.stem}"' for each in (transcript, path))
    path.write_text(transcript.read_text().replace(old, new))
    return path


def longest_output(transcript):
    browser = browse(transcript.parents[2])
    entries = entries_of(browser.transcript(browser.resolve(transcript.stem)))
    return max((getattr(entry, "output", "") for entry in entries), key=len)


@pytest.mark.parametrize("flags", [[], ["--forever"]])
def test_forks_keep_a_long_output_until_the_last_of_them_goes(source, flags):
    whole = longest_output(source)
    assert len(whole) > 30_000
    first, second = fork(source), fork(source)
    run_here("delete", source.stem, "--yes", *flags)
    assert longest_output(first) == longest_output(second) == whole
    later = fork(first)
    assert longest_output(later) == whole
    run_here("delete", first.stem, second.stem, "--yes", *flags)
    assert longest_output(later) == whole
    run_here("delete", later.stem, "--yes", *flags)
    assert list(source.parent.glob("*/tool-results/*")) == []


def test_a_fork_comes_back_whole_after_its_source_was_erased(source):
    whole, copy = longest_output(source), fork(source)
    run_here("delete", copy.stem, "--yes")
    run_here("delete", source.stem, "--yes", "--forever")
    run_here("restore", copy.stem)
    assert longest_output(copy) == whole
