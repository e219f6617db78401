"""A stand-in kubectl that passes each command on to a test's API server: `python writing_kubectl.py PORT ARGUMENTS`."""

import json
import signal
import socket
import sys
from urllib.parse import urlencode

from tests.support.kubectl import path_of

SELECTORS = {"--selector": "labelSelector", "--field-selector": "fieldSelector"}


def request(port, method, path, body=b""):
    """By hand, since http.client takes longer to import than all the rest, and a command makes a dozen calls."""
    with socket.socket() as server:
        server.connect(("127.0.0.1", port))
        server.sendall(f"{method} {path} HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
        head, _, answer = server.makefile().read().partition("\n\n")
    _, status, *reason = head.splitlines()[0].split()
    if int(status) >= 300:
        sys.exit(f"Error from server ({''.join(reason)}): {json.loads(answer)['message']}")
    print(answer, end="")


if __name__ == "__main__":
    port = int(sys.argv[1])
    # These only undo a kuberc.
    match [word for word in sys.argv[2:] if not word.endswith(("=", "=false", "=none"))]:
        case ["get", "node", name, "--output=json"]:
            request(port, "GET", f"/api/v1/nodes/{name}")
        case ["get", "pod", name, "--output=json", *_]:
            request(port, "GET", f"/api/v1/namespaces/default/pods/{name}")
        case ["get", kind, *flags]:
            selectors = (flag.split("=", 1) for flag in flags if flag.partition("=")[0] in SELECTORS)
            query = urlencode({SELECTORS[flag]: value for flag, value in selectors})
            request(port, "GET", f"{path_of(kind, flags)}?{query}")
        case ["patch", "node", name, "--type=merge", "--patch", patch]:
            request(port, "PATCH", f"/api/v1/nodes/{name}", patch.encode())
        case ["create", "--raw", path, "-f", "-"]:
            request(port, "POST", path, sys.stdin.buffer.read())
        case ["proxy", *_]:
            print(f"Starting to serve on 127.0.0.1:{port}", flush=True)
            signal.pause()
        case unknown:
            sys.exit(f"unknown command {unknown}")
