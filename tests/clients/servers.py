"""HTTP servers on loopback: nginx, and small ones that misbehave on request."""

import gc
import hashlib
import os
import re
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server = self.server
        server.requests.append((self.command, self.path, self.headers.get("Range")))
        server.before_answer(self)
        if status := server.refusal(self):
            return self.answer(status, {})
        path = server.folder / self.path.partition("?")[0].lstrip("/")
        span = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        fault = server.fault if span and int(span[1]) > 0 else None
        if server.token and self.headers.get("Authorization") != f"Bearer {server.token}":
            return self.answer(403, {})
        if not path.is_file() or fault == "error":
            return self.answer(500 if fault else 404, {})
        size, headers = path.stat().st_size, {"Accept-Ranges": "bytes"}
        if "ETag" in server.validators:
            headers["ETag"] = f'"{hashlib.sha1(path.read_bytes()).hexdigest()}"'
        if "Last-Modified" in server.validators:
            headers["Last-Modified"] = self.date_time_string(path.stat().st_mtime)
        first, last = (int(span[1]), min(int(span[2] or size), size - 1)) if span else (0, size - 1)
        if span:
            headers["Content-Range"] = f"bytes {first}-{last}/{size}"
        if self.command == "HEAD":
            return self.answer(200, headers | {"Content-Length": size})
        with path.open("rb") as file:
            file.seek(first)
            data = file.read(last + 1 - first)
        if fault == "dropped":
            headers["Content-Length"] = len(data)
            self.close_connection = True
        return self.answer(206 if span else 200, headers, data[:100] if fault else data)

    do_HEAD = do_GET

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class FaultyServer(ThreadingHTTPServer):
    """`fault` is "error", "short" or "dropped", for every range but a file's first.

    `refusal` sees each request's handler, and gives the status to refuse it with, or None.
    """

    request_queue_size = 128

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        # A server thread that collected a forgotten dataset would wait for libhdf5's lock, whose holder waits for it.
        gc.collect()
        self.folder = folder
        self.url = f"/vsicurl/http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.validators = {"ETag", "Last-Modified"}
        self.fault = self.token = None
        self.before_answer = lambda _handler: None
        self.refusal = lambda _handler: None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """GDAL hangs up on answers that it has seen enough of."""


class PooledServer(FaultyServer):
    """Serves `workers` connections, each until its client hangs up. Any further one waits unanswered.

    So that a test fails and does not hang, it serves them all after `PATIENCE` seconds, and sets `starved`.
    """

    PATIENCE = 15

    def __init__(self, folder, workers):
        self.free = threading.Semaphore(workers)
        self.starved = False
        super().__init__(folder)

    def process_request_thread(self, request, address):
        if not self.free.acquire(timeout=self.PATIENCE):
            self.starved = True
            self.free.release(1000)
        try:
            super().process_request_thread(request, address)
        finally:
            self.free.release()

    def connections(self):
        """How many are open at the client's end."""
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
        return sum(row[2].endswith(f":{self.server_port:04X}") and row[3] == "01" for row in rows)


def one_at_a_time(status):
    """A `refusal` for each download that is asked for while another is being prepared."""
    turn = threading.Lock()

    def refusal(handler):
        if handler.command == "HEAD":  # old Zarr drivers send one beside a chunk's download
            return None
        if not turn.acquire(blocking=False):
            return status
        time.sleep(0.005)
        turn.release()
        return None

    return refusal


@contextmanager
def nginx(folder: Path):
    """Serves `folder`, and gives its name for GDAL."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    temporary = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}"
        f"http {{ access_log off; {temporary} server {{ listen 127.0.0.1:{port}; root .; }} }}"
    )
    program = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")
    assert program, "install nginx"
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as server:
        try:
            while not (folder / "nginx.pid").exists():
                assert server.poll() is None
                time.sleep(0.01)
            yield f"/vsicurl/http://127.0.0.1:{port}"
        finally:
            server.terminate()
