"""A stand-in kubectl: `python kubectl.py CLUSTER.json ARGUMENTS`.

The file has `objects`, by name or by the path of a list, and `agents`, by pod name: a URL to ask, a document to answer
with, or null to never answer. A URL that ends in a slash gets the route appended.
Each call is appended to CLUSTER.json.calls, with its process ID.
CLUSTER.json.waiting appears once a request waits for an agent that never answers.
"""

import json
import os
import sys


def proxy(cluster, file):
    # These take longer to import than any other command takes to run.
    import threading
    import urllib.request
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
    from pathlib import Path

    # No agent answers until this many are being asked at once.
    together = threading.Barrier(cluster.get("together", 1))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer, hiding = {}, None
            _, mark, query = self.path.partition("?")
            if self.path != "/version":
                together.wait()
                answer = cluster["agents"][self.path.split("/")[-3].partition(":")[0]]
            if answer is None:
                Path(f"{file}.waiting").touch()
                threading.Event().wait()
            if isinstance(answer, str):
                answer += self.path.partition("?")[0].rpartition("/")[2] if answer.endswith("/") else ""
                response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(answer + mark + query)
                answer, hiding = json.load(response), response.headers["Pod-Names"]
            self.send_response(answer.get("code", 200))
            if hiding:
                self.send_header("Pod-Names", hiding)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    ThreadingHTTPServer.request_queue_size = 256
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        print(f"Starting to serve on 127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


def path_of(resource, arguments):
    """That of the list which `kubectl get RESOURCE` asks for."""
    kind, _, rest = resource.partition(".")
    version, _, group = rest.partition(".")
    namespace = "".join(
        f"/namespaces/{word.partition('=')[2]}" for word in arguments if word.startswith("--namespace=")
    )
    return f"/apis/{group}/{version}{namespace}/{kind}" if group else f"/api/v1{namespace}/{kind}"


if __name__ == "__main__":
    file, *arguments = sys.argv[1:]
    with open(f"{file}.calls", "a") as calls:
        calls.write(json.dumps([os.getpid(), *arguments]) + "\n")
    with open(file) as text:
        cluster = json.load(text)
    words = [word for word in arguments if not word.startswith("-")]
    if words == ["proxy"]:
        proxy(cluster, file)
    elif (name := words[-1] if len(words) > 2 else path_of(words[-1], arguments)) in cluster["objects"]:
        print(json.dumps(cluster["objects"][name]))
    else:
        sys.exit(f'Error from server (NotFound): "{name}" not found')
