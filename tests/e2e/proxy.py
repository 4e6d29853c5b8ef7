"""`proxy.py LOG COMMAND...` runs the command behind a stand-in proxy, which logs each request."""

import os
import subprocess
import sys
import threading
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer

log, command = Path(sys.argv[1]), sys.argv[2:]


class Proxy(StreamRequestHandler):
    def handle(self):
        with log.open("ab") as file:
            file.write(self.rfile.readline())
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


server = ThreadingTCPServer(("127.0.0.1", 0), Proxy)
server.daemon_threads = True
threading.Thread(target=server.serve_forever, daemon=True).start()
env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
for name in ("http_proxy", "https_proxy", "all_proxy", "grpc_proxy"):
    env[name] = env[name.upper()] = f"http://127.0.0.1:{server.server_address[1]}"
# This shows that a request which does go through the proxy is seen.
control = "import urllib.request as r; r.urlopen('http://127.0.0.1:9/control')"
subprocess.run([sys.executable, "-c", control], env=env, check=True)
sys.exit(subprocess.run(command, env=env).returncode)
