"""A real terminal, on a tmux server of its own."""

import os
import shutil
import subprocess
import tempfile
import time

# The shell outlives the program, so that its last screen and exit status can still be read.
KEEP_OPEN = '"$@"; echo "[exited $?]"; exec cat >/dev/null'


class Terminal:
    """Runs `argv` in the current environment. When it ends, the screen shows `[exited N]`."""

    def __init__(self, argv, size=(120, 36), cwd=None, env=None, sees_tmux=False):
        # A socket path holds about 100 bytes, which pytest's own directories can exceed.
        self._directory = tempfile.mkdtemp(prefix="tmux-")
        self._env = os.environ | {"LANG": "C.UTF-8"} | (env or {})
        geometry = ("-x", size[0], "-y", size[1])
        hidden = () if sees_tmux else ("env", "-u", "TMUX")
        command = ("sh", "-c", KEEP_OPEN, "sh", *hidden, *argv)
        self._tmux("new-session", "-d", *geometry, "-c", cwd or self._env["HOME"], *command)

    def _tmux(self, *args, check=True):
        server = ["tmux", "-u", "-f", os.devnull, "-S", f"{self._directory}/socket"]
        argv = [*server, *map(str, args)]
        done = subprocess.run(argv, env=self._env, capture_output=True, encoding="utf-8")
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def press(self, *keys):
        """Keys go by their tmux names: `Enter`, `Escape`, `Down`, `C-c`, `q`."""
        for key in keys:
            self._tmux("send-keys", "--", key)

    def type(self, text):
        # As bytes, because tmux takes an argument's trailing semicolon for a separator.
        self._tmux("send-keys", "-H", *(f"{byte:02x}" for byte in text.encode()))

    def submit(self, text):
        """Codex takes an Enter that comes straight after text for part of a paste."""
        self.type(text)
        self.wait_for(text)
        time.sleep(0.4)
        self.press("Enter")

    def new_window(self, argv, cwd):
        """It comes to the front. Returns its pane's id."""
        return self._tmux("new-window", "-P", "-F", "#{pane_id}", "-c", cwd, *argv).strip()

    def go_to(self, pane):
        self._tmux("select-window", "-t", pane)

    def ask(self, variable, pane=""):
        """One of tmux's own, for a pane or else the one in front."""
        return self._tmux("display-message", "-p", "-t", pane, f"#{{{variable}}}").strip()

    def paste_buffer(self):
        return self._tmux("show-buffer")

    def screen(self, colours=False):
        return self._tmux("capture-pane", "-pe" if colours else "-p")

    def wait_for(self, text, gone=False, timeout=30):
        """Return the first screen that shows `text`, or with `gone` the first that does not."""
        deadline = time.monotonic() + timeout
        while (text in (screen := self.screen())) == gone:
            problem = "stayed on" if gone else "never reached"
            assert time.monotonic() < deadline, f"{text!r} {problem} the screen:\n{screen}"
            time.sleep(0.1)
        return screen

    def close(self):
        self._tmux("kill-server", check=False)
        shutil.rmtree(self._directory, ignore_errors=True)
