"""Stands between clients and a test server on loopback, to make that server distant or silent."""

import socket
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

LOOPBACK = "127.0.0.1"


class Link:
    def __init__(self, client, server, delay):
        self.ends = (client, server)
        self.delay = delay
        self.is_silent = False
        self.is_open = True
        for source, target in (self.ends, self.ends[::-1]):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._forward, args=(source, target), daemon=True).start()

    def _forward(self, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                time.sleep(self.delay / 2)
                if not self.is_silent:
                    target.sendall(data)
        if not self.is_silent:  # A silent link does not even pass on that one end has gone.
            self.cut()

    def cut(self):
        self.is_open = False
        for end in self.ends:
            with suppress(OSError), end:
                end.shutdown(socket.SHUT_RDWR)


class Proxy:
    """`url` is the server's URL by way of the proxy. `delay` is added to each round trip, in seconds."""

    def __init__(self, server_url, delay=0):
        parts = urlsplit(server_url)
        assert parts.hostname in (LOOPBACK, "localhost"), "The proxy is for servers on loopback."
        self.server_port, self.delay = parts.port or 5432, delay
        self.links = []
        self.listener = socket.create_server((LOOPBACK, 0))
        user = parts.netloc.rpartition("@")[0]
        self.url = parts._replace(netloc=f"{user}@{LOOPBACK}:{self.listener.getsockname()[1]}").geturl()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        with suppress(OSError), self.listener:
            self.listener.shutdown(socket.SHUT_RDWR)
        for link in self.links:
            link.cut()

    @contextmanager
    def silence(self):
        """The connections that are open carry nothing more, and are cut at the end. New ones work."""
        silenced = self.links
        for link in silenced:
            link.is_silent = True
        try:
            yield
        finally:
            for link in silenced:
                link.cut()

    def _accept(self):
        while True:
            try:
                client, _ = self.listener.accept()
            except OSError:
                return
            try:
                link = Link(client, socket.create_connection((LOOPBACK, self.server_port)), self.delay)
            except OSError:
                client.close()
            else:
                self.links = [*(each for each in self.links if each.is_open), link]
