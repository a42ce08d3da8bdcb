"""A scripted stand-in for the Responses API on loopback, enough to drive the real Codex."""

import itertools
import json
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_ids = itertools.count(1)


def new_id(prefix):
    return f"{prefix}_{next(_ids):06d}"


def message(text, phase="final_answer"):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    item = {"type": "message", "id": new_id("msg"), "role": "assistant", "content": content}
    return item | ({"phase": phase} if phase else {})


def reasoning(text):
    summary = [{"type": "summary_text", "text": text}]
    return {"type": "reasoning", "id": new_id("rs"), "summary": summary, "encrypted_content": "gA"}


@dataclass
class Request:
    thread_id: str | None
    body: dict

    @property
    def text(self):
        """Everything that the model was told, for `in` checks."""
        parts = (part for item in self.body["input"] for part in item.get("content") or [])
        return "\n".join(part.get("text", "") for part in parts)

    def tools(self):
        """The offered tools by name, each with the `namespace` it was offered in, if any."""
        offered = list(self.body.get("tools") or [])
        for item in self.body["input"]:
            if item.get("type") in ("additional_tools", "tool_search_output"):
                offered += item["tools"]
        found = {}
        for tool in offered:
            if tool["type"] == "namespace":
                found |= {t["name"]: t | {"namespace": tool["name"]} for t in tool["tools"]}
            else:
                found[tool.get("name", tool["type"])] = tool
        return found

    def call(self, name, arguments):
        """Call a tool directly if it is offered that way, otherwise from a code-mode script."""
        tools = self.tools()
        if name not in tools and "exec" in tools:
            name, arguments = "exec", f"text(await tools.{name}({json.dumps(arguments)}));"
        item = {"id": new_id("fc"), "call_id": new_id("call"), "name": name}
        if isinstance(arguments, str):
            return item | {"type": "custom_tool_call", "status": "completed", "input": arguments}
        namespace = tools.get(name, {}).get("namespace", "functions")
        item |= {"type": "function_call", "arguments": json.dumps(arguments)}
        return item | ({} if namespace == "functions" else {"namespace": namespace})


@dataclass
class Reply:
    """One model response. `items` may be a function when it depends on the request."""

    items: list[dict] | Callable[[Request], list[dict]]
    total_tokens: int = 15_000
    error: str | None = None
    status: int = 400  # of an error

    def events(self, request):
        response = {"id": new_id("resp")}
        yield {"type": "response.created", "response": response}
        for item in self.items(request) if callable(self.items) else self.items:
            yield {"type": "response.output_item.done", "item": item}
        output = min(420, self.total_tokens)
        usage = {
            "input_tokens": self.total_tokens - output,
            "output_tokens": output,
            "total_tokens": self.total_tokens,
        }
        yield {"type": "response.completed", "response": response | {"usage": usage}}


class MockModel(ThreadingHTTPServer):
    """Answers each request with the next scripted reply, and keeps it in `requests`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.base_url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self._replies = defaultdict(deque)
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def script(self, *replies, thread_id=None):
        """Queue replies for one thread, or for any thread that has none of its own."""
        with self._lock:
            self._replies[thread_id].extend(replies)

    def reply_to(self, request):
        with self._lock:
            self.requests.append(request)
            queue = self._replies[request.thread_id] or self._replies[None]
            return queue.popleft() if queue else Reply([message("(unscripted reply)")])

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.send_error(404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if not self.path.endswith("/responses"):
            self.send_error(404)
            return
        request = Request(self.headers.get("thread-id"), json.loads(body))
        reply = self.server.reply_to(request)
        if reply.error:
            error = {"type": "invalid_request_error", "message": reply.error}
            self._send(reply.status, "application/json", json.dumps({"error": error}))
        else:
            events = reply.events(request)
            stream = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
            self._send(200, "text/event-stream", stream)

    def _send(self, status, content_type, body):
        data = body.encode()
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)
