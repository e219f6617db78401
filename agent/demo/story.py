"""What the demo shows. Every figure is read from the stand-in kubelet."""

import asyncio
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from ..commands.text import table
from ..config import flags, load
from ..kubelet.standin import StandIn, stand_in
from ..model.device import Device
from ..runtime import logs
from ..runtime.signals import run_process
from ..service import Service
from .sample import REAL_PRESETS, Sample

_DRI, _ZIGBEE = "devic.es/sample-dri", "devic.es/sample-zigbee"
_H264, _HEVC, _AV1 = (f"{_DRI}-VAProfile{end}" for end in ("H264High", "HEVCMain10", "AV1Profile0-encode"))


def main(options: Namespace) -> int:
    logs.set_up(options.log_level or "error", "text", sys.stderr)
    with tempfile.TemporaryDirectory(prefix="demo") as folder:
        sample = Sample(Path(folder, "sample"))
        listen = options.listen or ("127.0.0.1:8080" if options.serve else "")
        arguments = [*sample.create(), *(f"--preset={name}" for name in REAL_PRESETS), f"--listen={listen}"]
        arguments += [f"--kubelet-root={folder}", f"--plugin-directory={folder}/device-plugins"]
        service = Service(load.load(flags.parse(arguments)[0], {}, None, b""))
        status = 0
        try:
            run_process(_run(service, folder, sample, options.serve))
        except* TimeoutError:
            print(f"the demo got stuck; the agent's warnings: {service.activity.warnings}", file=sys.stderr)
            status = 1
    return status


async def _run(service: Service, folder: str, sample: Sample, serve: bool) -> None:
    async with asyncio.TaskGroup() as tasks, stand_in(folder, tasks) as kubelet:
        agent = tasks.create_task(service.run())
        await _narrate(service, kubelet, sample)
        if service.listener and serve:
            host, port, *_ = service.listener.getsockname()
            print(
                f"\nThe status page is at http://{f'[{host}]' if ':' in host else host}:{port}/. Ctrl-C ends the demo.",
                flush=True,
            )
            await agent
        agent.cancel()
        await asyncio.wait([agent])


async def _narrate(service: Service, kubelet: StandIn, sample: Sample) -> None:
    def devices(name: str) -> list[Device]:
        return [device for device in service.ledger.books[name].family.devices if not device.withheld]

    def show_family() -> None:
        _show(("NAME", "FREE"), *((name, len(kubelet.free(name))) for name in (_DRI, _H264, _HEVC, _AV1)))

    print(
        "The real agent, against a stand-in kubelet. Names with 'sample' are a made-up node; the rest is this machine."
    )
    await _until(lambda: len(kubelet.free(_H264)) == 4 and kubelet.healthy.keys() >= service.activity.served.keys())
    books = service.ledger.books
    await _until(lambda: not any(device.pending for book in books.values() for device in book.family.devices))
    print(f"\n1. {len(kubelet.healthy)} resource names registered. This machine has:")
    real = [f"devic.es/{preset}" for preset in REAL_PRESETS]
    _show(
        ("NAME", "DEVICES"), *((name, "; ".join(device.label for device in devices(name)) or "none") for name in real)
    )

    print("\n2. The sample node has two unequal GPUs of 2 slots each. A probe turned their codecs into sub-resources:")
    show_family()

    env = await kubelet.admit("jellyfin", _AV1)
    await _until(lambda: len(kubelet.free(_DRI)) == len(kubelet.free(_H264)) == 3 and len(kubelet.free(_HEVC)) == 1)
    print(f"\n3. A pod asks for {_AV1} and gets {env['DEVICES_SAMPLE_DRI']}. Its slot is gone under every name:")
    show_family()

    began = time.monotonic()
    sample.plug_stick()
    await _until(lambda: bool(kubelet.free(_ZIGBEE)))
    took = (time.monotonic() - began) * 1000
    print(
        f"\n4. Hotplug: a sample Zigbee stick is plugged in, and the kubelet has {_ZIGBEE} {took:.0f} ms later.",
        flush=True,
    )


def _show(*rows: tuple[object, ...]) -> None:
    print("   " + table(*rows).replace("\n", "\n   "), flush=True)


async def _until(condition: Callable[[], bool]) -> None:
    async with asyncio.timeout(60):
        while True:
            if condition():
                return
            await asyncio.sleep(0.001)
