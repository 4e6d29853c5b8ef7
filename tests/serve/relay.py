"""A TCP relay on loopback that can hold a real stream, and break it."""

import socket
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.target = "127.0.0.1", urlsplit(url).port
        self.url = f"http://127.0.0.1:{self.server_address[1]}/"
        self.marker, self.is_cut = None, False
        self.holding, self.released = threading.Event(), threading.Event()

    def hold(self, marker):
        """The next answer that has these bytes stops just before them."""
        self.marker, self.is_cut = marker, False
        self.holding.clear()
        self.released.clear()

    def free(self):
        self.marker = None
        self.released.set()

    def wait_until_held(self):
        assert self.holding.wait(60)

    def release(self, cut=False):
        self.wait_until_held()
        self.is_cut = cut
        self.released.set()


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        relay, client = self.server, self.request
        with suppress(OSError), socket.create_connection(relay.target) as server:
            threading.Thread(target=_forward, args=(client, server), daemon=True).start()
            while data := server.recv(1 << 16):
                if (marker := relay.marker) and marker in data:
                    relay.marker, at = None, data.index(marker)
                    client.sendall(data[:at])
                    relay.holding.set()
                    relay.released.wait()
                    if relay.is_cut:
                        client.setsockopt(
                            socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                        )
                        return
                    data = data[at:]
                client.sendall(data)


def _forward(client, server):
    with suppress(OSError):
        while data := client.recv(1 << 16):
            server.sendall(data)
        server.shutdown(socket.SHUT_RDWR)


@contextmanager
def relayed(url):
    with Relay(url) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.01]).start()
        try:
            yield relay
        finally:
            relay.released.set()
            relay.shutdown()
