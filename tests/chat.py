"""A stand-in for an OpenAI-compatible endpoint, on loopback."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ChatServer(ThreadingHTTPServer):
    """`answer` gets the request's JSON data. It returns the reply's text, a value to send as JSON text,
    or (HTTP status, body)."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = lambda data: {}
        self.requests = []
        self.headers = []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def settings(self, more=""):
        return f'[engine]\nbase_url = "{self.url}"\nmodel = "stand-in"\n{more}\n'


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.headers.append(dict(self.headers))
        answer = self.server.answer(
            json.loads(request["messages"][-1]["content"]) if "messages" in request else request
        )
        if not isinstance(answer, tuple):
            content = answer if isinstance(answer, str) else json.dumps(answer)
            answer = 200, {"choices": [{"message": {"role": "assistant", "content": content}}]}
        body = json.dumps(answer[1]).encode()
        with contextlib.suppress(OSError):
            self.send_response(answer[0])
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
