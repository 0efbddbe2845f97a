"""A web server on this machine, with the habits of real ones."""

import contextlib
import gzip
import hashlib
import http.server
import re
import threading
import urllib.parse


class WebServer(http.server.ThreadingHTTPServer):
    """Serves `files` by their paths, and an index page for each folder. `answer(request)` may answer in its place."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.files, self.requests, self.bytes_sent = {}, [], 0
        self.answer = lambda request: None
        self.validators = lambda content: {"ETag": f'"{hashlib.sha1(content).hexdigest()}"'}
        self.serves_ranges, self.compresses = True, False

    def handle_error(self, *_):
        """Clients hang up on answers that they do not want."""


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, self.query = self.path.partition("?")
        self.file = urllib.parse.unquote(path).lstrip("/")
        self.server.requests.append(self)
        status, headers, body = self.server.answer(self) or self._usual_answer()
        if status == 200 and self.server.compresses and "gzip" in self.headers.get("Accept-Encoding", ""):
            headers, body = headers | {"Content-Encoding": "gzip"}, gzip.compress(body)
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if asked and status == 200 and self.server.serves_ranges and "Content-Type" not in headers:
            body = body[int(asked[1]) : int(asked[2]) + 1]
            status = 206 if body else 416
        self.send_response_only(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.server.bytes_sent += len(body)
            self.wfile.write(body)

    do_HEAD = do_GET

    def _usual_answer(self):
        files = self.server.files
        if self.file in files:
            return 200, self.server.validators(files[self.file]), files[self.file]
        folder = self.file.rstrip("/") + "/"
        links = {"".join(name[len(folder) :].partition("/")[:2]) for name in files if name.startswith(folder)}
        page = "".join(f'<a href="{link}">x</a>' for link in ["../", "./", "?C=N", *map(urllib.parse.quote, links)])
        return (200, {"Content-Type": "text/html"}, page.encode()) if links else (404, {}, b"")


@contextlib.contextmanager
def web_server():
    with WebServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
