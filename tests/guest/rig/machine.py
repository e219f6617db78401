"""One QEMU guest, under software emulation and with no network. The tests stay outside and call into it."""

import compileall
import contextlib
import json
import shlex
import socket
import subprocess
import sys
from pathlib import Path

from tests.guest.rig import initramfs

CHECKOUT = Path(__file__).parents[3]
REPLY_SECONDS = 300
QEMU = """
    qemu-system-x86_64 -accel tcg -machine pc -cpu qemu64 -smp 1 -m 1024 -nic none -nodefaults -display none -no-reboot
    -audiodev none,id=sound -device qemu-xhci,p2=8,p3=8 -device virtio-gpu-pci
    -device virtio-serial-pci -device virtserialport,chardev=calls,nr=1 -mon chardev=monitor,mode=control
"""
KERNEL_ARGUMENTS = "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests no_timer_check"


class GuestError(Exception):
    """Something failed inside the guest or in QEMU, or they no longer answer."""


class Channel:
    """Lines of JSON, to and from one of QEMU's character devices."""

    def __init__(self):
        near, self.far = socket.socketpair()
        with near:
            near.settimeout(REPLY_SECONDS)
            self.file = near.makefile("rwb")

    def send(self, message):
        self.file.write(json.dumps(message).encode() + b"\n")
        self.file.flush()

    def receive(self):
        if line := self.file.readline():
            return json.loads(line)
        raise ConnectionError("QEMU has exited")


class Machine:
    def __init__(self, folder: Path, unpacked: Path):
        self._calls, self._monitor = Channel(), Channel()
        self._console, self._console_read = folder / "console.log", 0
        # The shares are read-only, and compiling under emulation would take seconds at each start.
        for package in ("agent", "tests/guest/rig", "tests/support"):
            compileall.compile_dir(CHECKOUT / package, quiet=2)

        own = {f"share{n}": path for n, path in enumerate(_python_folders())}
        start = [shlex.join(["share", tag, str(path)]) for tag, path in own.items()]
        start += [f"cd {shlex.quote(str(CHECKOUT))}", f"exec {shlex.quote(sys.executable)} -m tests.guest.rig.server"]
        command = [*QEMU.split(), "-kernel", unpacked / "vmlinuz", "-append", KERNEL_ARGUMENTS, "-serial", "stdio"]
        command += ["-initrd", initramfs.build(folder, unpacked, "\n".join(start))]
        for tag, path in {"usr": "/usr", "unpacked": unpacked / "usr", **own}.items():
            escaped = str(path).replace(",", ",,")
            command += [
                "-virtfs",
                f"local,path={escaped},mount_tag={tag},security_model=none,readonly=on,multidevs=remap",
            ]
        descriptors = {"calls": self._calls.far.fileno(), "monitor": self._monitor.far.fileno()}
        for name, descriptor in descriptors.items():
            command += ["-chardev", f"socket,id={name},fd={descriptor}"]
        with open(self._console, "wb") as log, self._calls.far, self._monitor.far:
            self._qemu = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=descriptors.values()
            )

    def wait_for_boot(self):
        with self._expecting_an_answer():
            self._monitor.receive()
            self._calls.receive()
        self.qmp("qmp_capabilities")

    def call(self, function, *arguments):
        """Runs a method of server.py's `Node` in the guest."""
        with self._expecting_an_answer():
            self._calls.send([function, arguments])
            reply = self._calls.receive()
        if "error" in reply:
            raise GuestError(f"{function}{arguments} failed in the guest:\n{reply['error']}")
        return reply["return"]

    def sh(self, script):
        return self.call("sh", script)

    def qmp(self, command, **arguments):
        with self._expecting_an_answer():
            self._monitor.send({"execute": command, "arguments": arguments})
            while "event" in (reply := self._monitor.receive()):
                pass
        if "error" in reply:
            raise GuestError(f"QEMU refused {command} {arguments}: {reply['error']['desc']}")
        return reply["return"]

    def console(self):
        """What the kernel, udevd, the agent and QEMU have printed since the last time this was asked."""
        unread = self._console.read_bytes()[self._console_read :]
        self._console_read += len(unread)
        return unread.decode(errors="replace").replace("\r", "")

    def close(self):
        self._qemu.kill()
        self._qemu.wait()
        for channel in (self._calls, self._monitor):
            with contextlib.suppress(BrokenPipeError):
                channel.file.close()

    @contextlib.contextmanager
    def _expecting_an_answer(self):
        try:
            yield
        except OSError as error:
            # A late reply would be taken for the answer to the next call. This way the remaining tests fail at once.
            self._qemu.kill()
            raise GuestError(f"the guest does not answer ({error}). Its console:\n{self.console()}") from None


def _python_folders():
    """The checkout, the virtual environment and Python itself, which keep their paths in the guest."""
    folders = {CHECKOUT, Path(sys.prefix), Path(sys.base_prefix), Path("/usr")}
    return sorted(path for path in folders - {Path("/usr")} if folders.isdisjoint(path.parents))
