"""A scripted Gemini API on loopback, for the real Gemini CLI."""

import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MockGemini(ThreadingHTTPServer):
    """Each request that offers tools gets the next reply: a text, or a tool with its arguments."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies = deque()
        self.requests = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def part_for(self, request):
        if not any(tool.get("functionDeclarations") for tool in request.get("tools") or ()):
            return {"text": '{"reasoning": "Done.", "next_speaker": "user"}'}
        self.requests.append(request)
        reply = self.replies.popleft() if self.replies else "Unscripted."
        if isinstance(reply, str):
            return {"text": reply}
        return {"functionCall": {"name": reply[0], "args": reply[1]}}

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        content = {"role": "model", "parts": [self.server.part_for(request)]}
        body = json.dumps(
            {
                "candidates": [{"content": content, "finishReason": "STOP"}],
                "usageMetadata": {"promptTokenCount": 9000, "candidatesTokenCount": 40},
                "totalTokens": 300,
            }
        )
        is_stream = ":stream" in self.path
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.end_headers()
        self.wfile.write((f"data: {body}\n\n" if is_stream else body).encode())
