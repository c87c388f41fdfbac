"""A loopback HTTP server whose faults can be repeated."""

import hashlib
import re
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

OUTAGE_IS_OVER = "outage-is-over"  # a file beside the served folder
HABITS = ("redirects", "refuses HEAD", "lists folders", "wants a signature")
SIGNATURE = "?signature=made-up"


@dataclass
class Behaviour:
    validators: tuple
    fails_at: int = 0  # the number of the first request that fails, from 1
    fails_for: int = 0
    failure: int | str = 503  # a status, or "cut" for half an answer
    ends_at: int | None = None  # no byte of a file from this one on arrives until the outage is over
    token: str | None = None
    one_at_a_time: bool = False
    habit: str | None = None  # one of HABITS

    def __str__(self):
        faults = {
            f"an outage ({self.failure}) of {self.fails_for} requests from number {self.fails_at}": self.fails_at,
            "a token": self.token,
            "one request at a time": self.one_at_a_time,
            f"a habit ({self.habit})": self.habit,
        }
        traits = [*self.validators, *(fault for fault, is_there in faults.items() if is_there)]
        return f"a server with {', '.join(traits) or 'no validators'}"

    def cured(self):
        return Behaviour(self.validators, habit=self.habit)

    def is_well(self):
        return self == self.cured()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        failure, habit = self.server.refusal(self.headers), self.server.behaviour.habit
        path = self.server.folder / self.path.partition("?")[0].removeprefix("/moved").lstrip("/")
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not failure and (answer := self.out_of_habit(habit, path)):
            return self.answer(*answer)
        if isinstance(failure, int) and span:
            self.server.breaks.add(int(span[1]))
        if isinstance(failure, int) or not path.is_file():
            return self.answer(failure if isinstance(failure, int) else 404, {}, b"")
        data, status, first = path.read_bytes(), 200, 0
        known = {
            "ETag": f'"{hashlib.md5(data).hexdigest()}"',
            "Last-Modified": self.date_time_string(path.stat().st_mtime),
        }
        headers = {name: known[name] for name in self.server.behaviour.validators} | {"Accept-Ranges": "bytes"}
        if span:
            first, last = int(span[1]), min(int(span[2]), len(data) - 1)
            if first > last:
                return self.answer(416, {}, b"")
            headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
            data, status = data[first : last + 1], 206
        sent = len(data) // 2 if failure == "cut" else None
        if sent is not None:
            self.server.breaks.add(first + sent)
        elif (end := self.server.behaviour.ends_at) is not None and not self.server.outage_is_over():
            sent = max(end - first, 0)
        return self.answer(status, headers, data, sent)

    do_HEAD = do_GET

    def out_of_habit(self, habit, path):
        if habit == "redirects" and not self.path.startswith("/moved"):
            return 302, {"Location": f"http://127.0.0.1:{self.server.server_port}/moved{self.path}"}, b""
        if habit == "refuses HEAD" and self.command == "HEAD":
            return 405, {}, b""
        if habit == "wants a signature" and not self.path.endswith(SIGNATURE):
            return 403, {}, b""
        if habit == "lists folders" and path.is_dir():
            names = [item.name + "/" * item.is_dir() for item in sorted(path.iterdir())]
            lines = [f"<title>Index of {self.path}</title>", *(f'<a href="{name}">{name}</a>' for name in names), ""]
            return 200, {}, "\n".join(lines).encode()
        return None

    def answer(self, status, headers, body, sent=None):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:sent])
        self.close_connection |= sent is not None

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"/vsicurl/http://127.0.0.1:{self.server_port}"
        self.counting, self.turn = threading.Lock(), threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def begin(self, folder, behaviour):
        self.folder, self.behaviour = folder, behaviour
        self.requests = 0  # until the outage is over
        self.breaks = set()  # the places in files at which downloads have failed

    def outage_is_over(self):
        return (self.folder.parent / OUTAGE_IS_OVER).exists()

    def refusal(self, headers):
        behaviour = self.behaviour
        if behaviour.token and headers.get("X-Token") != behaviour.token:
            return 401
        if behaviour.one_at_a_time:
            if not self.turn.acquire(blocking=False):
                return 429
            time.sleep(0.002)
            self.turn.release()
        if self.outage_is_over():
            return None
        with self.counting:
            self.requests += 1
            return behaviour.failure if 0 <= self.requests - behaviour.fails_at < behaviour.fails_for else None

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up when they like."""
