"""Runs releases from git on a scratch node, gives each holder its device, and keeps what they stored.

As root, from the repository's root: python -m tests.releases.record COMMIT...
"""

import json
import shutil
import sys
from contextlib import closing

from tests.releases import APIS, FIRST, FOLDER, SECOND, THIRD, agent_of, is_since, snapshot
from tests.releases.holders import SPARE, config_of, flags_of, holders_of, plug, plug_buses, pod_of
from tests.support.container import catch_up
from tests.support.dra import Rig
from tests.support.edits import Config
from tests.support.node import AGENT, Node
from tests.support.pod_server import PodServer
from tests.support.waiting import until


class ReleasedNode(Node):
    def __init__(self, release):
        super().__init__()
        (self.dir / "release").mkdir()
        self._release, self._program = release, agent_of(release, self.dir / "release")

    def command(self, *args):
        words = super().command(*args)[len(AGENT) :]
        if self._release == FIRST:
            unknown = words.index("--live-dir")
            del words[unknown : unknown + 2]
        return [*self._program, *words]


class Recording:
    def __init__(self, release, api, node, server):
        self.release, self.api, self.node, self.server = release, api, node, server
        self.holders, self.rig = holders_of(release), Rig(node, server)
        flags = [flag for flag in self.rig.flags if api == "dra" or flag != "--api=dra"]
        # The first release had none of these flags.
        self.config = Config(node, *flags, *(flags_of(release) if release != FIRST else ()))
        # By pod: what the kubelet or the scheduler knows of its device.
        self.given = {}

    def run(self):
        node = self.node
        self.server.offer("n1", {})
        plug_buses(node)
        self.start(is_edited=False)
        for holder in self.holders:
            plug(node, holder.hardware, holder.name)
            self.given[holder.name] = self.prepare(holder) if self.api == "dra" else self.admit(holder)
            self.server.put(pod_of(holder, owner="ReplicaSet"))
        until(lambda: {claim["pod"] for claim in node.claims()} == self.given.keys())
        if is_since(self.release, THIRD):
            self.cordon_spare()
        catch_up(node)
        for holder in self.holders:
            if holder.is_away:
                node.remove(holder.hardware.path)
        catch_up(node)
        self.stop()
        self.start(is_edited=True)
        until(lambda: "VAProfileH264High" in json.dumps(node.status()["devices"]), what="the probe's result")
        for marker in node.at("/dev").glob("marker*"):
            marker.unlink()
        until(lambda: "/dev/marker" not in json.dumps(node.status()["devices"]))
        if is_since(self.release, SECOND):
            until(lambda: "/dev/marker" not in json.dumps(self.told_devices()))
        self.stop()

    def told_devices(self):
        return json.loads((self.node.state / "events.json").read_text())["view"]["devices"]

    def start(self, *, is_edited):
        self.config.start(*config_of(self.release, is_edited=is_edited))
        if self.api == "dra":
            self.rig.register()
        catch_up(self.node)

    def stop(self):
        self.node.agent.terminate()
        assert self.node.agent.wait(10) == 0
        self.rig.hang_up()

    def admit(self, holder):
        (id,) = until(lambda: self.node.kubelet.free(holder.asks), what=f"a device for {holder.name}")
        self.node.kubelet.admit(holder.name, holder.asks, id)
        return {"id": id}

    def prepare(self, holder):
        def free_devices():
            taken = {given["device"] for given in self.given.values()}
            offered = [device for device in self.server.devices() if device["name"] not in taken]
            ours = [device for device in offered if device["name"].rpartition("-")[0] == holder.resource["name"]]
            return [device for device in ours if holder.capability.removeprefix("VAProfile") in json.dumps(device)]

        (device,) = until(free_devices, what=f"a device for {holder.name}")
        class_name = holder.asks.removeprefix("devic.es/").lower() + ".devic.es"
        self.rig.allocate(holder.name, device, class_name=class_name)
        self.server.claims[holder.name]["status"]["reservedFor"][0]["uid"] = f"uid-{holder.name}"
        ((answer,),) = self.rig.prepare(holder.name)
        return {"pool": device["pool"], "device": device["name"], "class": class_name, "cdi": answer[4]}

    def cordon_spare(self):
        plug(self.node, SPARE.hardware, SPARE.name)
        serial = SPARE.hardware.serial
        (piece,) = until(lambda: [piece for piece in self.node.status()["hardware"] if piece["serial"] == serial])
        annotations = {f"device-agent/cordon.{piece['ids'][0]}": json.dumps({"version": 1, "name": SPARE.name})}
        self.server.others["n1"]["metadata"]["annotations"] = annotations
        self.stop()
        self.start(is_edited=False)
        until((self.node.state / "cordons.json").exists)


def record(release, api):
    folder = FOLDER / release / api
    with closing(ReleasedNode(release)) as node, closing(PodServer()) as server:
        recording = Recording(release, api, node, server)
        try:
            recording.run()
        except AssertionError:
            print(node.log()[-4000:])
            raise
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        snapshot.save(node, api, folder)
        (folder / "pods.json").write_text(snapshot.as_json(recording.given) + "\n")


if __name__ == "__main__":
    for release in sys.argv[1:]:
        for api in APIS:
            record(release, api)
