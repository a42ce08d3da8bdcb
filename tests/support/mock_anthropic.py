"""A scripted Messages API on loopback, for the real Claude Code."""

import json
import threading
import uuid
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def say(words):
    return {"type": "text", "text": words}


def use(name, **arguments):
    return {"type": "tool_use", "name": name, "input": arguments}


def refuse(status, words):
    return {"type": "error", "status": status, "message": words}


class MockAnthropic(ThreadingHTTPServer):
    """Each request that offers tools gets the next block of `script`. Those for titles do not."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.requests = deque(), []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def answer(self, request):
        if not request.get("tools"):
            return say("OK")
        self.requests.append(request)
        block = self.script.popleft() if self.script else say("Ready.")
        return block() if callable(block) else block

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.partition("?")[0] != "/v1/messages":
            self.send_error(404)
            return
        block = self.server.answer(request)
        if block["type"] == "error":
            self.send_response(block["status"])
            self.send_header("x-should-retry", "false")
            self.end_headers()
            self.wfile.write(json.dumps({"type": "error", "error": block}).encode())
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for kind, fields in _events(request["model"], block):
            data = json.dumps({"type": kind, **fields})
            self.wfile.write(f"event: {kind}\ndata: {data}\n\n".encode())


def _events(model, block):
    usage, is_call = {"input_tokens": 1000, "output_tokens": 10}, block["type"] == "tool_use"
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
    yield "message_start", {"message": {**message, "model": model, "content": [], "usage": usage}}
    if is_call:
        empty = {**block, "id": f"toolu_{uuid.uuid4().hex}", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    else:
        empty, delta = say(""), {"type": "text_delta", "text": block["text"]}
    yield "content_block_start", {"index": 0, "content_block": empty}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    stop = {"stop_reason": "tool_use" if is_call else "end_turn"}
    yield "message_delta", {"delta": stop, "usage": usage}
    yield "message_stop", {}
