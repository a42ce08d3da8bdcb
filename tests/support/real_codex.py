"""The real Codex binary, driven through its app-server against a scripted model.

thread = codex.start()
thread.turn("Fix it.", run("cat cart.py"), patch(FIX_CART), answer="Fixed.")
thread.close()
"""

import itertools
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.git import git, make_repo
from tests.support.mock_model import MockModel, Reply, message, reasoning

TIMEOUT = 60
CONFIG = """\
model = "gpt-5.5"
model_provider = "mock"
model_reasoning_summary = "detailed"
approval_policy = "never"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
suppress_unstable_features_warning = true
cli_auth_credentials_store = "file"
mcp_oauth_credentials_store = "file"
analytics.enabled = false
feedback.enabled = false
skills.bundled.enabled = false
tools.update_plan.enabled = true
notice.model_migrations."gpt-5.5" = "gpt-6-sol"
projects."{repo}".trust_level = "trusted"

[features]
plugins = false
remote_plugin = false
apps = false
remote_models = false
api_key_model_discovery = false
daemon_auto_start = false
in_app_updates = false
enable_request_compression = false
shell_snapshot = false

[model_providers.mock]
name = "Mock"
base_url = "{url}"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""
FILES = {
    "README.md": "# Shop\n\nA tiny shopping cart.\n",
    "cart.py": "def total(items):\n    return sum(price for price, qty in items)\n",
    "settings.ini": "[shop]\ncurrency = USD\n",
}
FIX_CART = """\
*** Update File: cart.py
@@
 def total(items):
-    return sum(price for price, qty in items)
+    return sum(price * qty for price, qty in items)
"""
CODE_MODE_MODEL = "gpt-6.1-sol"  # calls tools from JavaScript; gpt-5.5 calls them directly
SOURCE_KINDS = ["cli", "vscode", "exec", "appServer", "subAgent", "unknown"]


class CodexError(Exception):
    """Codex refused a request."""


# Steps: each is one response of the model within a turn.


def tool(name, **arguments):
    return lambda request: [request.call(name, arguments)]


def run(command):
    return tool("exec_command", cmd=command, login=False, yield_time_ms=30_000)


def patch(body):
    """`body` is what goes between `*** Begin Patch` and `*** End Patch`."""
    text = f"*** Begin Patch\n{body.removesuffix(chr(10))}\n*** End Patch\n"
    return lambda request: [request.call("apply_patch", text)]


def add_file(path, content):
    return patch(f"*** Add File: {path}\n" + "".join(f"+{row}\n" for row in content.splitlines()))


class AppServer:
    def __init__(self, argv, cwd, env):
        self.received = []
        self._ids = itertools.count(1)
        self._arrival = threading.Condition()
        self._ended = False
        self._process = subprocess.Popen(
            argv, cwd=cwd, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        threading.Thread(target=self._read, daemon=True).start()
        client = {"name": "codex_vscode", "version": "1.0.0"}
        self.call("initialize", clientInfo=client, capabilities={"experimentalApi": True})
        self._send({"method": "initialized"})

    def _read(self):
        with self._process.stdout as lines:
            for line in lines:
                with self._arrival:
                    self.received.append(json.loads(line))
                    self._arrival.notify_all()
        with self._arrival:
            self._ended = True
            self._arrival.notify_all()

    def _send(self, request):
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        self._process.stdin.flush()

    def wait(self, accepts, since=0):
        def find():
            return next(filter(accepts, self.received[since:]), None)

        with self._arrival:
            self._arrival.wait_for(lambda: find() or self._ended, TIMEOUT)
            found = find()
        assert found, f"Codex fell silent after {self.received[-3:]}"
        return found

    def call(self, method, **params):
        number = next(self._ids)
        self._send({"id": number, "method": method, "params": params})
        reply = self.wait(lambda m: m.get("id") == number and "method" not in m)
        if "error" in reply:
            raise CodexError(f"{method}: {reply['error']['message']}")
        return reply["result"]

    def wait_for_turn(self, accepts_thread, since):
        def ends_turn(m):
            return m.get("method") == "turn/completed" and accepts_thread(m["params"]["threadId"])

        return self.wait(ends_turn, since)["params"]

    def listed(self, archived=False):
        """The ids that Codex itself lists, from every provider and source.

        It leaves out a subagent whose task was encrypted, as with the code-mode models.
        """
        everything = {"modelProviders": [], "sourceKinds": SOURCE_KINDS, "archived": archived}
        ids, cursor = [], None
        while True:
            page = self.call("thread/list", cursor=cursor, limit=100, **everything)
            ids += [thread["id"] for thread in page["data"]]
            if not (cursor := page["nextCursor"]):
                # A reverted session is listed once for each of its files.
                return list(dict.fromkeys(ids))

    def close(self):
        self._process.stdin.close()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self):
        self._process.kill()
        self._process.wait()


class Thread:
    """A loaded session. It has an app-server to itself, which holds its lock until `close`."""

    def __init__(self, codex, server, thread_id):
        self.codex, self.server, self.id = codex, server, thread_id

    def call(self, method, **params):
        return self.server.call(method, threadId=self.id, **params)

    @property
    def path(self):
        return Path(self.call("thread/read")["thread"]["path"])

    def turn_ids(self):
        turns = self.call("thread/turns/list", limit=100, sortDirection="asc")["data"]
        return [turn["id"] for turn in turns]

    def turn(self, prompt, *steps, answer="Done.", tokens=15_000, thought=None, error=None):
        """Run a whole turn and return its id. With `error`, the last request is rejected."""
        ending = [*([reasoning(thought)] if thought else []), message(answer)]
        replies = [*(Reply(step, tokens) for step in steps), Reply(ending, tokens, error)]
        self.codex.model.script(*replies, thread_id=self.id)
        turn = self._run("turn/start", input=[{"type": "text", "text": prompt}])
        assert turn["status"] == ("failed" if error else "completed"), turn
        return turn["id"]

    def interrupted_turn(self, prompt, command, marker):
        """Interrupt a turn once its command has made the file `marker`."""
        since = len(self.server.received)
        self.call("turn/interrupt", turnId=self._run_until(prompt, f"{command}; sleep 60", marker))
        self.server.wait_for_turn(lambda thread: thread == self.id, since)

    def killed_turn(self, prompt, command, marker):
        """Kill Codex once a turn's command has made the file `marker`."""
        self._run_until(prompt, f"{command}; sleep 5", marker)
        self.server.kill()

    def _run_until(self, prompt, command, marker):
        self.codex.model.script(Reply(run(command)), thread_id=self.id)
        deadline = time.monotonic() + TIMEOUT
        turn = self.call("turn/start", input=[{"type": "text", "text": prompt}])["turn"]
        while not marker.exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        return turn["id"]

    def compact(self, summary="The cart was inspected."):
        self.codex.model.script(Reply([message(summary, None)]), thread_id=self.id)
        self._run("thread/compact/start")

    def _run(self, method, **params):
        since = len(self.server.received)
        self.call(method, **params)
        return self.server.wait_for_turn(lambda thread: thread == self.id, since)["turn"]

    def spawn_subagent(self, task="inspect", *steps, answer="Child finished."):
        """Run a turn in which a subagent takes `steps`, and return the subagent's id."""
        since, child = len(self.server.received), {}

        def discover(request):
            if "spawn_agent" in request.tools():
                return [request.call("update_plan", {"plan": []})]
            search = {"type": "tool_search_call", "call_id": f"search_{since}"}
            return [search | {"execution": "client", "arguments": {"query": "spawn_agent"}}]

        def spawn(request):
            arguments = {"message": f"Please {task}."}
            if "task_name" in request.tools()["spawn_agent"]["parameters"]["properties"]:
                arguments |= {"task_name": task, "fork_turns": "none"}
            return [request.call("spawn_agent", arguments)]

        def await_child(request):
            child.update(self.server.wait_for_turn(lambda thread: thread != self.id, since))
            return run("true")(request)

        self.codex.model.script(*map(Reply, steps), Reply([message(answer)]))
        self.turn(f"Have a subagent {task}.", discover, spawn, await_child)
        return child["threadId"]

    def revert(self, count=1):
        """Undo the last `count` turns, as Esc Esc does."""
        self.call("thread/revert", beforeTurnId=self.turn_ids()[-count])

    def fork(self, keep=None):
        """Fork the whole session, or its first `keep` turns."""
        params = {"lastTurnId": self.turn_ids()[keep - 1]} if keep else {}
        return self.codex.load("thread/fork", threadId=self.id, **params)

    def rename(self, name):
        self.call("thread/name/set", name=name)

    def close(self):
        self.server.close()


def _bundled_codex():
    if sys.platform == "win32":
        pytest.skip("the real Codex is driven on Unix only")
    from codex_cli_bin import bundled_codex_path

    return bundled_codex_path()


class Codex:
    def __init__(self, home, repo):
        self.binary = os.environ.get("OTHER_CODEX") or _bundled_codex()
        self.home = home
        self.repo = repo if repo.exists() else make_repo(repo, FILES)
        self.model = MockModel()
        self._servers = []
        (home / "config.toml").write_text(CONFIG.format(repo=repo, url=self.model.base_url))

    def git(self, *args):
        return git(self.repo, *args)

    def server(self, *options):
        """Start an app-server; `options` are flags such as `"-c", "key=value"`."""
        env = os.environ | {"CODEX_HOME": str(self.home)}
        self._servers.append(AppServer([self.binary, *options, "app-server"], self.repo, env))
        return self._servers[-1]

    def call(self, method, **params):
        """Make one request on a server that is gone afterwards, along with any lock it took."""
        with closing(self.server()) as server:
            return server.call(method, **params)

    def load(self, method, *options, **params):
        server = self.server(*options)
        return Thread(self, server, server.call(method, **params)["thread"]["id"])

    def start(self, *options, cwd=None, **params):
        return self.load("thread/start", *options, cwd=str(cwd or self.repo), **params)

    def resume(self, thread_id, *options, **params):
        return self.load("thread/resume", *options, threadId=thread_id, **params)

    def listed(self, archived=False):
        with closing(self.server()) as server:
            return server.listed(archived)

    def hooks(self):
        return self.call("hooks/list", cwds=[str(self.repo)])["data"][0]["hooks"]

    def trust_hooks(self):
        """Accept every hook, as Codex's own prompt would. Sessions loaded later run them."""
        state = {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in self.hooks()}
        edit = {"keyPath": "hooks.state", "value": state, "mergeStrategy": "upsert"}
        self.call("config/batchWrite", edits=[edit])

    def close(self):
        for server in self._servers:
            server.close()
        self.model.close()
