"""`python -m cluster.route PEER` prints the address by which this node reaches another.

Given a `ray start` command too, it runs that on this address, and gloo on its interface. Left to
themselves, both would look up this node's own name, which Debian and Ubuntu give as 127.0.1.1.
"""

import os
import socket
import sys

import psutil

from basics.errors import Failure
from basics.terminal import run_command


def route_to(peer: str) -> tuple[str, str]:
    """This node's address on the way to the peer, and its interface. No packet is sent."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.connect((peer, 9))
        except OSError as error:
            raise Failure(f"{socket.gethostname()} has no route to {peer}: {error}") from None
        address = probe.getsockname()[0]
    interfaces = psutil.net_if_addrs().items()
    return address, next(name for name, own in interfaces if address in (a.address for a in own))


def main(peer: str, *command: str) -> None:
    address, interface = route_to(peer)
    if command:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
        os.execvp(command[0], [*command[:2], f"--node-ip-address={address}", *command[2:]])
    print(address)


if __name__ == "__main__":
    run_command(lambda: main(*sys.argv[1:]))
