"""What the healer's tests share."""

from tests.support.waiting import until


def gone(api, name):
    until(lambda: name not in api.pods)


def waits(node, code):
    until(lambda: [wait["code"] for wait in node.status()["waits"]], equals=[code])


def healer_flags(node, api):
    """What --heal needs beside itself."""
    return "--node-name=pi", "--kubeconfig", api.kubeconfig(node.dir / "kubeconfig")
