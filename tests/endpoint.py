"""A stand-in for an OpenAI-compatible server, on loopback."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class StandIn(ThreadingHTTPServer):
    """`answer` takes a request's last message, and gives text, a status or raw bytes."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answer, self.requests, self.keys = str, [], set()
        self.open = self.most_open = 0
        self.lock = threading.Lock()

    def answer_to(self, body):
        return self.answer(body["messages"][-1]["content"])


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append(body)
            server.keys.add(self.headers["Authorization"])
            server.open += 1
            server.most_open = max(server.most_open, server.open)
        answer = server.answer_to(body)
        with server.lock:
            server.open -= 1
        content = answer if isinstance(answer, bytes) else b'{"error": {"message": "No."}}'
        usage = {"prompt_tokens": 7, "completion_tokens": 5, "total_tokens": 12}
        if isinstance(answer, str):
            message = {"role": "assistant", "content": answer}
            choice = {"index": 0, "message": message, "finish_reason": "stop"}
            content = json.dumps({"choices": [choice], "usage": usage}).encode()
        if isinstance(answer, str) and body.get("stream"):
            choices = [{"delta": {"content": word}} for word in re.findall(r"\s*\S+", answer)]
            choices.append({"delta": {}, "finish_reason": "stop"})
            chunks = [*({"choices": [each]} for each in choices), {"choices": [], "usage": usage}]
            content = "".join(f"data: {json.dumps(each)}\n\n" for each in chunks).encode()
        self.send_response(answer if isinstance(answer, int) else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def endpoint():
    with running(StandIn()) as server:
        yield server
