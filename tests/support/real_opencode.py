"""The real OpenCode, whose only provider is a scripted model on loopback."""

import json
import os
import subprocess
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

AGENTS = Path(__file__).parents[2] / ".agents"
# By major version: the variable that can name the program, and where `make agents` installs it.
PROGRAMS = {
    1: ("TEST_OPENCODE", AGENTS / "node_modules/.bin/opencode"),
    2: ("TEST_OPENCODE_2", AGENTS / "opencode2/node_modules/.bin/opencode"),
}
SWITCHED_OFF = (
    "AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE", "CLAUDE_CODE",
    "EXTERNAL_SKILLS",
)  # fmt: skip


def find_opencode(major=1):
    variable, installed = PROGRAMS[major]
    program = Path(os.environ.get(variable) or installed)
    if not program.exists():
        pytest.skip(f"OpenCode is not installed at {program}; {variable} can name it")
    return str(program.absolute())


class ChatModel(ThreadingHTTPServer):
    """A Chat Completions API. A reply is a text, a tool's name with its arguments, or a status."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies, self.requests = deque(), []
        self.errands = []  # the requests without tools, for titles and summaries
        self.tokens = deque()  # in the context at each of the next requests that have tools
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def reply_to(self, request):
        if not request.get("tools"):
            self.errands.append(request)
            return "A title"
        self.requests.append(request)
        return self.replies.popleft() if self.replies else "Unscripted."

    def prompts(self):
        """Those of the last request."""
        said = [each["content"] for each in self.requests[-1]["messages"] if each["role"] == "user"]
        return [each.strip() for each in said]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.send_error(404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self.path.endswith("/chat/completions"):
            return self.send_error(404)
        request = json.loads(body)
        reply, counts = self.server.reply_to(request), self.server.tokens
        used = counts.popleft() if counts and request.get("tools") else 9000
        if isinstance(reply, int):
            return self.send_error(reply)
        delta, finish = {"content": reply}, "stop"
        if not isinstance(reply, str):
            function = {"name": reply[0], "arguments": json.dumps(reply[1])}
            call = {"index": 0, "id": f"call_{len(self.server.requests)}", "function": function}
            call["type"] = "function"
            delta, finish = {"tool_calls": [call]}, "tool_calls"
        chunk = {
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
            "usage": {"prompt_tokens": used, "completion_tokens": 40, "total_tokens": used + 40},
        }
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())
        return None


def configure(user_home, model, monkeypatch, **settings):
    """Every OpenCode that this test starts then keeps to the model, and to loopback."""
    limits = {"tool_call": True, "limit": {"context": 200_000, "output": 8000}}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model.url}/v1"},
        "models": {"mock-default": limits, "mock-coder": limits},
    }
    settings |= {
        "lsp": False,
        "formatter": False,
        "enabled_providers": ["mock"],
        "model": "mock/mock-default",
        "provider": {"mock": provider},
    }
    path = user_home / ".config/opencode/opencode.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings))
    for name in SWITCHED_OFF:
        monkeypatch.setenv(f"OPENCODE_DISABLE_{name}", "true")
    # It tries to install its plugin library whenever it starts.
    for name in ("npm_config_registry", "BUN_CONFIG_REGISTRY", "OPENCODE_MODELS_URL"):
        monkeypatch.setenv(name, model.url)
    monkeypatch.setenv("npm_config_fetch_retries", "0")


def run_headless(launch, prompt):
    """A launch as `opencode run`, which takes the same options as the screen."""
    program, *arguments = launch.argv
    done = subprocess.run(
        [program, "run", *arguments],
        cwd=launch.directory,
        env=launch.environment | {"PWD": launch.directory},
        input=prompt,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
