"""A web server on loopback, to download from."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Web(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.files, self.asked, self.sent = {}, [], 0
        self.cut_at, self.most, self.takes_ranges = None, None, True
        """No answer goes past the first place in a file, or is longer than the second."""
        self.hangs, self.says_length = False, True


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(name := self.path[1:])
        if (content := self.server.files.get(name)) is None:
            self.send_error(404)
            return
        if "python-requests" in self.headers["User-Agent"]:  # as Zenodo does
            self.send_error(403)
            return
        asked = self.server.takes_ranges and self.headers["Range"]
        if (start := int(asked[6:-1]) if asked else 0) >= len(content):
            self.send_error(416)
            return
        self.send_response(206 if asked else 200)
        if self.server.says_length:
            self.send_header("Content-Length", str(len(content) - start))
        self.end_headers()
        self.server.sent += len(part := content[start : self.server.cut_at][: self.server.most])
        self.wfile.write(part)
        if self.server.hangs:
            self.rfile.read()

    def log_message(self, *_):
        pass
