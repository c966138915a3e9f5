"""A web server on loopback, to download from."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Web(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.files, self.asked, self.cut_off = {}, [], False


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(name := self.path[1:])
        if (content := self.server.files.get(name)) is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if self.server.cut_off else content)

    def log_message(self, *_):
        pass
