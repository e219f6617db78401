"""Who may learn pods' names, and what the others get."""

import asyncio
import socket
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin
from unittest.mock import Mock

import aiohttp
import msgspec
import pytest
from aiohttp.test_utils import make_mocked_request
from msgspec import Struct
from msgspec.structs import fields

from agent.commands.remote.agents import Host, Plugin
from agent.commands.remote.report import kubelets_uid
from agent.model.view import NodeView
from agent.runtime.activity import Activity
from agent.status import access, hiding, metrics, server
from agent.status.access import Access
from agent.status.hiding import HIDDEN, without_names
from tests.support.metrics import samples
from tests.support.sample_views import FixedFeed, device, holder, node_view, resource

UID, OTHER = "0b6f3c52-7d0e-4a55-9c1b-3f1d2a6e8c47", "5a1e9d30-2c4b-4f68-8e7a-9b0c1d2e3f40"
MACHINE_ID = "3d1219c7c4c5404aaa1f6d2a48adfda4"


def filled(kind, text=""):
    """A value of that type with something in every field. Each text is the name of its class and field."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return parts[0]
    if origin in (Union, UnionType):
        return filled(next(part for part in parts if part is not NoneType), text)
    if origin is tuple:
        return (filled(parts[0], text),)
    if origin is dict:
        return {text: filled(parts[1], text)}
    if issubclass(kind, Struct):
        return kind(**{field.name: filled(field.type, f"<{kind.__name__}.{field.name}>") for field in fields(kind)})
    return text if kind is str else kind(1)


def test_no_name_and_no_sentence_is_left_and_the_rest_still_decodes():
    full = msgspec.json.encode(filled(NodeView)).decode()
    hidden = without_names(filled(NodeView))
    text = msgspec.json.encode(hidden).decode()
    assert msgspec.json.decode(text, type=NodeView) == hidden
    text += metrics.render_view(hidden).decode()
    for field in ["namespace", "pod", "pod_uid", "container", "holder", "reason", "remedy", "error", "warnings"]:
        assert f".{field}>" in full
        assert f".{field}>" not in text
    (shown,) = hidden.devices
    assert (shown.name, shown.health, shown.used, len(shown.claims)) == ("<DeviceView.name>", "Healthy", 1, 1)


def test_a_stranger_sees_states_and_codes_but_no_pod_in_a_trouble():
    view = node_view(devices=(device(claims=(holder("secret", outdated=True),)),), warnings=("default/secret",))
    assert "default/secret" in view.devices[0].troubles[0].text
    hidden = without_names(view)
    (shown,) = hidden.devices
    assert (shown.state, shown.claims[0].repair) == ("Replugged", "new-pod")
    assert [trouble.code for trouble in (*shown.troubles, *hidden.troubles)] == ["new-pod", "warning"]
    assert b"secret" not in msgspec.json.encode(hidden)


def test_a_public_field_exists_and_holds_no_further_class():
    for kind, names in hiding._OF_VIEW.items():
        for name in names:
            assert "View(" not in repr(getattr(filled(kind), name)), (kind, name)


def test_fields_that_are_added_later_are_hidden():
    class Trouble(Struct):
        code: Literal["lost", "full"]
        name: str

    class Later(NodeView, frozen=True, kw_only=True):
        owner: str
        by_pod: dict[str, int]
        troubles: tuple[Trouble, ...]
        count: int

    hidden = without_names(Later(owner="a/b", by_pod={"a/b": 1}, troubles=(Trouble("full", "a/b"),), count=3))
    assert (hidden.owner, hidden.by_pod, hidden.troubles, hidden.count) == (HIDDEN, {}, (Trouble("full", HIDDEN),), 3)


def test_several_holders_become_one_series_and_are_still_counted():
    view = NodeView(devices=(device(slots=3, claims=(holder("a"), holder("b", id="2"))),))
    text = metrics.render_view(without_names(view))
    ((labels, _),) = samples(text, "device_agent_device_holder")
    assert (labels["namespace"], labels["pod"]) == (HIDDEN, HIDDEN)
    assert [value for _, value in samples(text, "device_agent_device_claims")] == [2]


def request(peer, own, query=""):
    addresses = {"peername": peer and (peer, 40000), "sockname": (own, 8080)}
    return make_mocked_request("GET", f"/devices{query}", transport=Mock(get_extra_info=addresses.get))


@pytest.mark.parametrize(
    ("peer", "own", "is_shown"),
    [
        ("127.0.0.1", "127.0.0.1", True),
        ("::1", "::1", True),
        ("::ffff:127.0.0.1", "::ffff:127.0.0.1", True),
        ("10.0.0.7", "10.0.0.2", False),
        ("::ffff:10.0.0.7", "::ffff:10.0.0.2", False),
        ("fe80::1%eth0", "fe80::2%eth0", False),
        # A sidecar of Istio's.
        ("127.0.0.6", "10.0.0.2", False),
        # A port that is forwarded to loopback.
        ("10.0.0.7", "127.0.0.1", False),
        (None, "127.0.0.1", False),
    ],
)
def test_only_loopback_needs_no_key(peer, own, is_shown):
    assert Access(key=UID).shows_names(request(peer, own)) is is_shown
    assert Access(key=UID).shows_names(request(peer, own, f"?key={UID}"))
    assert Access(is_public=True).shows_names(request(peer, own))


@pytest.mark.parametrize("key", [UID, ""])
@pytest.mark.parametrize("query", ["", "?key=", f"?key={UID[:-1]}", f"?key={UID}0", f"?key={OTHER}", "?key=%ff%C3%A9"])
def test_no_other_key_fits(key, query):
    assert not Access(key=key).shows_names(request("10.0.0.7", "10.0.0.2", query))


@pytest.mark.parametrize(
    ("root", "point", "uid"),
    [
        (f"/var/lib/kubelet/pods/{UID}/etc-hosts", "/etc/hosts", UID),
        # The kubelet's folder is a file system of its own, or that of its pods is.
        (f"/pods/{UID}/etc-hosts", "/etc/hosts", UID),
        (f"/{UID}/etc-hosts", "/etc/hosts", UID),
        (f"/my\\040disk/pods/{MACHINE_ID}/etc-hosts", "/etc/hosts", MACHINE_ID),
        (f"/var/lib/kubelet/pods/{OTHER}/etc-hosts", "/host/run/rootfs/etc/hosts", ""),
        (f"/var/lib/docker/containers/{'a' * 64}/hosts", "/etc/hosts", ""),
    ],
)
def test_the_pods_uid_is_in_its_mounts(root, point, uid):
    mounts = f"20 1 0:40 / / rw - overlay overlay rw\n31 20 8:1 {root} {point} rw,relatime - ext4 /dev/sda1 rw\n"
    assert access.pod_uid_in(mounts) == uid


def test_the_machine_id_is_the_key_only_outside_a_pod(tmp_path, monkeypatch):
    monkeypatch.setattr(access, "pod_uid_in", lambda mounts: "")
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    assert access.find_key(str(tmp_path)) == ""
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/machine-id").write_text("uninitialized\n")
    assert access.find_key(str(tmp_path)) == ""
    (tmp_path / "etc/machine-id").write_text(f"{MACHINE_ID}\n")
    assert access.find_key(str(tmp_path)) == MACHINE_ID
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "10.0.0.1")
    assert access.find_key(str(tmp_path)) == ""


def test_the_commands_know_the_key_of_a_pod_a_static_pod_and_a_host():
    mirror = {"uid": OTHER, "annotations": {"kubernetes.io/config.mirror": MACHINE_ID}}
    assert kubelets_uid(msgspec.convert({"metadata": {"uid": UID}}, Plugin)) == UID
    assert kubelets_uid(msgspec.convert({"metadata": mirror}, Plugin)) == MACHINE_ID
    assert msgspec.convert({"status": {"nodeInfo": {"machineID": MACHINE_ID}}}, Host).key == MACHINE_ID


def test_readiness_hides_what_a_scan_is_stuck_on():
    async def scenario():
        feed = FixedFeed(NodeView(resources=(resource("nas", waiting=f"reading /pods/{OTHER}"),)))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            nobody = Mock(shows_names=lambda request: False)
            serving = asyncio.create_task(server.run(listener, feed, Activity(), int, None, None, nobody))
            async with aiohttp.request("GET", f"http://127.0.0.1:{listener.getsockname()[1]}/readyz") as response:
                assert (await response.text()).splitlines()[1:] == ["stuck: devic.es/nas: (hidden)"]
            serving.cancel()
            await asyncio.wait([serving])

    asyncio.run(scenario())
