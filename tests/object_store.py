"""moto's S3 server on this machine, behind a relay that delays requests and makes some fail."""

import contextlib
import http.client
import http.server
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

MOTO = Path(sys.prefix) / "s3-server/bin/moto_server"
CREDENTIALS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_DEFAULT_REGION": "us-east-1"}


class Relay(http.server.ThreadingHTTPServer):
    """`fault(path)` may give a status to answer a read with, or "cut" to send only half of the answer."""

    request_queue_size = 256

    def __init__(self, moto_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.moto_port, self.url = moto_port, f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.reset()

    def reset(self):
        self.delay, self.fault = 0, lambda path: None
        # No request is answered before so many are under way at once, or else before ten seconds have passed.
        self.crowd, self.is_crowded = 1, threading.Event()
        self.requests, self.bytes_sent, self.under_way, self.most_under_way = [], 0, set(), 0
        self.header_names = set()

    def handle_error(self, *_):
        """Clients hang up when a pass is stopped."""

    def ask_moto(self, method, path, body=None, headers=()):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.moto_port)) as connection:
            connection.request(method, path, body, dict(headers))
            response = connection.getresponse()
            return response.status, response.getheaders(), response.read()

    def put(self, path, content=b""):
        headers = {"x-amz-acl": "public-read", "Content-Type": "application/octet-stream"}
        assert self.ask_moto("PUT", path, content, headers)[0] == 200


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        relay = self.server
        with relay.lock:
            relay.requests.append((self.command, self.path))
            relay.header_names.update(map(str.lower, self.headers))
            relay.under_way.add(self)
            relay.most_under_way = max(relay.most_under_way, len(relay.under_way))
            fault = relay.fault(self.path) if self.command == "GET" else None
        if relay.most_under_way < relay.crowd:
            relay.is_crowded.wait(10)
        relay.is_crowded.set()
        time.sleep(relay.delay)
        if isinstance(fault, int):
            status, headers, body = fault, [("Content-Length", "0")], b""
        else:
            status, headers, body = relay.ask_moto(self.command, self.path, None, self.headers)
        with relay.lock:
            relay.under_way.discard(self)  # It is not there if it began before the last reset.
            relay.bytes_sent += len(body)
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() != "connection":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)
        self.close_connection = fault == "cut"

    do_HEAD = do_GET


@contextlib.contextmanager
def object_store():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    moto = subprocess.Popen(
        [MOTO, "-H", "127.0.0.1", "-p", str(port)], stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    )
    try:
        with Relay(port) as relay:
            threading.Thread(target=relay.serve_forever, daemon=True).start()
            while moto.poll() is None:
                with contextlib.suppress(ConnectionError):
                    relay.put("/data")
                    break
                time.sleep(0.1)
            yield relay
            relay.shutdown()
    finally:
        moto.kill()
        moto.wait()
