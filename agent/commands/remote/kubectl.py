"""The cluster, through the user's own kubectl, which knows the contexts, the proxies and the credential plugins."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar
from urllib.parse import unquote, urlencode

import msgspec

from ...cluster.objects import Items

T = TypeVar("T")
DRA = "/apis/resource.k8s.io/v1"
_LIST = re.compile(
    r"/(?:api/v1|apis/(?P<group>[^/]+)/(?P<version>[^/]+))(?:/namespaces/(?P<namespace>[^/]+))?/(?P<kind>[a-z]+)"
)
_FLAGS = {"labelSelector": "--selector", "fieldSelector": "--field-selector"}
# By verb: the flags whose default in the user's kuberc would change what a call does, each with kubectl's own default.
# KUBERC=off would be shorter, but would also turn off that file's policy on credential plugins.
_PLAIN_FLAGS = {
    "get": "--output= --selector= --field-selector= --sort-by= --all-namespaces=false --show-labels=false "
    "--watch=false --watch-only=false --output-watch-events=false",
    "config": "--raw=false --flatten=false",
    "create": "--output= --selector= --edit=false",
    "patch": "--dry-run=none --local=false",
    "delete": "--dry-run=none --interactive=false --selector= --field-selector= --all=false --all-namespaces=false",
    "proxy": "--api-prefix=/ --unix-socket= --www= --disable-filter=false",
}


class ClusterError(Exception):
    """The text is for the user."""


class Kubectl:
    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        # From 1.37, kubectl tells a plugin where it is.
        if not (program := shutil.which(os.environ.get("KUBECTL_PATH", "")) or shutil.which("kubectl")):
            raise ClusterError("kubectl is not on the PATH; install it, as the cluster is reached through it")
        self._command = [program]
        if kubeconfig:
            self._command.append(f"--kubeconfig={kubeconfig}")
        if context:
            self._command.append(f"--context={context}")

    @property
    def as_typed(self) -> list[str]:
        """How a command for the user starts, so that it reaches the same cluster."""
        return ["kubectl", *self._command[1:]]

    def namespace(self) -> str:
        """Returns the context's. In a pod, kubectl may have no context."""
        done = self._run("config", "view", "--minify", "--output=jsonpath={..namespace}", stderr=subprocess.DEVNULL)
        return done.stdout.decode(errors="replace").strip() or "default"

    def _command_line(self, verb: str, *arguments: str) -> list[str]:
        given = {argument.partition("=")[0] for argument in arguments}
        plain = [flag for flag in _PLAIN_FLAGS[verb].split() if flag.partition("=")[0] not in given]
        return [*self._command, verb, *arguments, *plain]

    def _run(
        self, *arguments: str, stderr: int | None, body: bytes | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        command = self._command_line(*arguments)
        try:
            return subprocess.run(command, input=body, stdout=subprocess.PIPE, stderr=stderr, check=False)
        except OSError as error:
            raise ClusterError(f"cannot run {command[0]}: {error.strerror}") from None

    def write(self, *arguments: str, body: str = "") -> str:
        """Changes the cluster, with the user's own rights. Returns kubectl's error, which is empty where it worked."""
        done = self._run(*arguments, stderr=subprocess.PIPE, body=body.encode())
        if not done.returncode:
            return ""
        return " ".join(done.stderr.decode(errors="replace").split()) or f"kubectl exited with {done.returncode}"

    def get(self, kind: type[T], *arguments: str, quiet: bool = False) -> T:
        """Unless `quiet`, kubectl has the terminal, for its errors and for a credential plugin's questions."""
        done = self._run("get", *arguments, stderr=subprocess.DEVNULL if quiet else None)
        if done.returncode:
            raise ClusterError(f"`kubectl get {' '.join(arguments)}` failed")
        try:
            return msgspec.json.decode(done.stdout, type=kind)
        except msgspec.DecodeError as error:
            raise ClusterError(f"cannot read what `kubectl get {' '.join(arguments)}` printed: {error}") from None

    def items(self, kind: type[T], path: str, quiet: bool = False, **query: str) -> tuple[T, ...]:
        return self.get(Items[kind], *_arguments(path, query), quiet=quiet).items or ()  # type: ignore[valid-type]

    def items_if_allowed(self, kind: type[T], path: str, **query: str) -> tuple[T, ...] | None:
        """Lists what improves an answer, and that not every user may read, or every cluster has."""
        try:
            return self.items(kind, path, quiet=True, **query)
        except ClusterError:
            return None

    @contextmanager
    def proxy(self, paths: Iterable[str]) -> Iterator[str]:
        """Yields a local URL of the API server. One proxy takes far less time than a kubectl for each agent.

        Any user of this machine can reach it meanwhile, so it lets through only GET, and only for `paths`: regular
        expressions with no comma.
        """
        command = self._command_line("proxy", "--address=127.0.0.1", "--port=0", "--append-server-path")
        command.append("--accept-paths=" + ",".join(f"^{path}$" for path in paths))
        command.append("--reject-methods=^[^G],^G[^E],^GE[^T],^GET.")
        # It logs each request that is given up, which would fill a pipe.
        with (
            tempfile.TemporaryFile("w+") as errors,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True) as process,
        ):
            try:
                for line in process.stdout or ():
                    if address := re.search(r"127\.0\.0\.1:[0-9]+", line):
                        yield f"http://{address[0]}"
                        return
                errors.seek(0)
                raise ClusterError(f"`kubectl proxy` did not start: {errors.read().strip()}")
            finally:
                process.terminate()


def _arguments(path: str, query: dict[str, str]) -> list[str]:
    """--raw is the last resort. Up to 1.33 it drops the path of the server's URL, Rancher's name for the cluster."""
    parts = _LIST.fullmatch(path)
    if not parts or not query.keys() <= _FLAGS.keys():
        return ["--raw", f"{path}?{urlencode(query)}" if query else path]
    kind = ".".join(filter(None, parts.group("kind", "version", "group")))
    scope = f"--namespace={unquote(parts['namespace'])}" if parts["namespace"] else "--all-namespaces"
    return [kind, scope, *(f"{_FLAGS[key]}={value}" for key, value in query.items()), "--output=json"]
