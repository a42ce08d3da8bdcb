import os


def assert_stored(path, text):
    """A file that is made from the code is current. UPDATE=1 writes it anew."""
    if os.environ.get("UPDATE"):
        path.write_text(text, encoding="utf-8")
    assert path.read_text(encoding="utf-8") == text, "if the change is meant, run with UPDATE=1"
