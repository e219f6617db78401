"""QEMU's USB sound card, whose number differs from boot to boot."""

import array
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tests.guest.rig.hardware import Hardware
from tests.stock.node import Stock, until
from tests.stock.recipes import start

_ONCE = "aplay /usr/share/sounds/alsa/Front_Center.wav && echo played with $(ls /dev/snd)"
_PLAY = f"{_ONCE}; exec sleep infinity"
# It fails once its card has left, as a player does.
_PLAY_AND_EXIT = f"{_ONCE}; while amixer info >/dev/null; do sleep 1; done; exit 1"


def plug_card_1(node: Stock, hardware: Hardware) -> None:
    """Card 0 is snd_dummy's, until a reboot."""
    node.sh("modprobe snd_dummy")
    hardware.plug("3", "usb-audio", audiodev="sound")
    until(lambda: "QEMU" in node.sh("cat /proc/asound/card1/stream0"), "card 1")


@contextmanager
def hearing(node: Stock) -> Iterator[None]:
    """Fails unless something loud reaches the card meanwhile."""
    recording = node.folder / "sound.wav"
    before = recording.stat().st_size
    yield
    played = recording.read_bytes()[before:]
    assert max(array.array("h", played[: len(played) // 2 * 2]), default=0) > 5000


def play_across_a_replug(node: Stock, hardware: Hardware) -> tuple[str, str]:
    """Returns the pod that played on card 1, and the one that played on it as card 0."""
    plug_card_1(node, hardware)
    start(node, "sound", "tools", restart="OnFailure", command=["sh", "-c", _PLAY_AND_EXIT])
    before = until(lambda: _player(node, 1), "a pod to play on card 1")
    hardware.unplug("3")
    node.sh("rmmod snd_dummy")
    # QEMU begins its recording anew for each card.
    hardware.plug("3", "usb-audio", audiodev="sound")
    with hearing(node):
        return before, until(lambda: _player(node, 0), "a pod to play on card 0")


def _player(node: Stock, card: int) -> str:
    for pod in node.cluster.phases():
        log = node.cluster.kubectl("logs", pod, check=False)
        if "played with" in log and f"pcmC{card}D0p" in log:
            return pod
    return ""


def play_across_a_reboot(node: Stock, hardware: Hardware, **container: Any) -> tuple[str, str]:
    """Returns the pod that played on card 1, and the one that played on it as card 0."""
    plug_card_1(node, hardware)
    start(node, "sound", "tools", restart="OnFailure", command=["sh", "-c", _PLAY], **container)
    before = until(lambda: _player(node, 1), "a pod to play on card 1")
    with hearing(node):
        node.reboot()
        return before, until(lambda: _player(node, 0), "a pod to play on card 0")
