"""The servers that tests run beside bloomgate, on loopback."""

import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def url_of(peer):
    if isinstance(peer.address, str):
        return f"unix:{peer.address}"
    return f"http://127.0.0.1:{peer.address[1]}"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.answer(self)
        if isinstance(reply, tuple):
            status, body, *headers = reply
            head = [f"HTTP/1.1 {status} -", f"Content-Length: {len(body)}", *headers, "", ""]
            self.wfile.write("\r\n".join(head).encode() + body)
        else:
            self.wfile.write(reply)
            self.close_connection = True

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer


class _Peer(ThreadingHTTPServer):
    """answer() returns (status, body, *header lines), or bytes to send before hanging up."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = self.server_address
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Relay(_Peer):
    """Stands before a server. `tamper(request, reply)` gives what the client gets instead."""

    def __init__(self, server):
        self.upstream = server
        self.requests = []
        self.tamper = lambda request, reply: reply
        super().__init__()

    def answer(self, request):
        self.requests.append((request.client_address, request.command, request.path))
        headers = {name: request.headers[name] for name in ("Content-Type", "Idempotency-Key")}
        reply = self.upstream.request(request.command, request.path, request.body, headers)
        return self.tamper(request, (reply.status, reply.body))

    def replace_next(self, *replies):
        """A reply may be a function that gives one."""
        waiting = list(replies)

        def tamper(_, reply):
            reply = waiting.pop(0) if waiting else reply
            return reply() if callable(reply) else reply
        self.tamper = tamper


class Site(_Peer):
    """A binary tree of pages that also link to their parents, in several spellings.

    Only its parent links to a page that has not been fetched, so one lost request shows.
    """

    PAGES = [f"/page/{number}" for number in range(1, 64)]

    def __init__(self):
        self.fetches = []
        self.redirects = {}
        self.broken = set()
        self.on_fetch = lambda path: None
        super().__init__()

    def counts(self):
        return Counter(path for _, path, _ in self.fetches)

    def answer(self, request):
        path = request.path
        self.fetches.append((request.command, path, request.body))
        self.on_fetch(path)
        if path in self.redirects:
            return 301, b"", f"Location: {self.redirects[path]}"
        if path in self.broken:
            return 500, b""
        links = []
        if path in self.PAGES:
            number = self.PAGES.index(path) + 1
            links = self.PAGES[2 * number - 1:2 * number + 1]
            links += [f"/page/{number // 2 or 1}#top", f"/%70age/{number}"]
        page = "".join(f'<a href="{link}">link</a>' for link in links)
        return 200, page.encode(), "Content-Type: text/html"
