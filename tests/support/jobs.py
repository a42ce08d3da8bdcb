"""What a scripted agent answers in a job, and a stand-in agent that answers at once."""

import json
import os
from contextlib import contextmanager
from pathlib import Path

from codex_browser.jobs import agents, control, processes, runner
from codex_browser.sources import registry
from codex_browser.sources.agent_command import Launch
from codex_browser.sources.headless import Outcome, events

PLAN = """\
I have read it.
```yaml
plan:
  - Multiply by the quantity
  - Run the check
next_action: Edit cart.py
facts:
  - total() ignores qty
```"""
WORKED = "All tests pass, trust me.\n```yaml\nfinished: yes\nnext_action: Verify it\n```"
AGREED = "```yaml\nverification_report:\n  verdict: pass\n  findings:\n    - It multiplies\n```"
OBJECTED = "```yaml\nverification_report:\n  verdict: fail\n  findings:\n    - No rounding\n```"
CHECK = "grep -q 'price . qty' cart.py"
FIX = "echo '# price * qty' >> cart.py"


def write_settings(text):
    path = Path(os.environ["XDG_CONFIG_HOME"], "codex-browser/config.toml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


class StandIn:
    """The headless ability, as a shell script. A job runs within the call that sets it going."""

    def __init__(self, folder, monkeypatch):
        self.home = registry.make_home(registry.DRIVERS[0], os.environ["CODEX_HOME"], "/bin/sh")
        self.refusal = None
        self.read_only = []  # of each session
        self._folder, self._replies = folder, []
        monkeypatch.setattr(agents, "headless", lambda role: self)
        monkeypatch.setattr(agents, "on_fork", self._on_fork)
        monkeypatch.setattr(processes, "start_runner", lambda job_id, argv: runner.run(job_id))
        monkeypatch.setattr(processes, "has_runner", lambda job_id: True)
        monkeypatch.setattr(processes.store, "exclusively", _unlocked)

    def script(self, *replies):
        """Each is an answer, or a shell command and then an answer."""
        self._replies += [("", reply) if isinstance(reply, str) else reply for reply in replies]

    def prompt(self, number):
        return (self._folder / f"prompt-{number}").read_text()

    def job(self, repo, task="Fix the total.", **request):
        request = control.JobRequest(
            task, **{"repo": repo and str(repo), "checks": [CHECK], **request}
        )
        return control.status(control.start(request, [self.home]).id)

    def start(self, directory, read_only):
        self.read_only.append(read_only)
        number, (command, answer) = len(self.read_only), self._replies.pop(0)
        script = f'cat > "$1"; printf "%s\\n" "$2"; {command or ":"}; printf "%s\\n" "$3"'
        said = [json.dumps({"session": f"session-{number}"}), json.dumps({"answer": answer})]
        words = ["-c", script, "sh", str(self._folder / f"prompt-{number}"), *said]
        return Launch(self.home, directory, words)

    @contextmanager
    def _on_fork(self, role, session, directory):
        yield self.start(directory, read_only=True)

    def read(self, output):
        return Outcome(**{key: value for event in events(output) for key, value in event.items()})

    def why_cannot_write(self, directory):
        return self.refusal

    def denied_edit(self, output, errors):
        return "The stand-in was denied an edit." if "denied" in errors else None


@contextmanager
def _unlocked(path):
    yield
