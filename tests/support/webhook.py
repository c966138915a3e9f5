"""A webhook on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.status
        (self.server.taken if status == 200 else self.server.refused).append(body)
        self.send_response(status)
        for header in self.server.headers.items():
            self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def webhook(status=200):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/s3cret"
        server.status, server.taken, server.refused, server.headers = status, [], [], {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
