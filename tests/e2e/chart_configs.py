"""Random configs, in every spelling that the chart's schema and the agent both take."""

from random import Random
from typing import Any

from agent.config.presets import summaries

DOMAINS = ["devic.es", "squat.ai", "3d.example.com", "5", "d" * 50 + ".org"]
# The presets that the chart derives something from come up more often, so that entries meet them.
PRESETS = [*summaries(), *["dri", "video", "v4l2-codec", "nvidia-mem", "coral-usb", "serial"] * 6]
OF_AUTO = ["zigbee", "coral-usb", "dri", "fuse"]
# The long ones are on both sides of the lengths at which a derived name is cut.
NAMES = ["cam", "cam-MJPG", "My_Own.1", "1", "other.io/gpu", *("x" * length for length in (53, 54, 57, 58, 63))]
TRUE = [True, "true", "Yes", " on ", "Y"]
FALSE = [False, "false", "No", "off", "n"]
LIVE = [*TRUE, *FALSE, None, *["all", " ALL "] * 4]
LABELS = ["MJPG", "m2m", "capture", "vaapi", "VAProfileVP9Profile0-decode", "VAProfileAV1Profile0", "min-8GiB"]
LABELS += ["", "null", 'é, "b"', "y" * 70, "cc-8.6", 8.6, 0, 12345678, True, False]
GLOBS = ["*", "H264-*", "?JP?", "VAProfile[^A-H]P?Profile[0-1]*", "min-[1-4]*", "*.*", "[!M]JPG", "[^c]*e"]
GLOBS += [r"MJP\G", r"H264\-encode", r"[\d\M]JPG", r"H264[\-x]*", "[Z-A]*", "[Z-AM]JPG", "[^Z-A]JPG", "[*?M]JPG"]
GLOBS += [r"\*", r"[\]M]JPG", "[[:upper:]JPG", "[M^]JPG", "MJPG|H264*", "(m2m)*"]


class Configs(Random):
    """Some are not sound. The test leaves those to the agent to sort out."""

    def config(self) -> dict[str, Any]:
        domain = self.choice(DOMAINS)
        enabled = self.some(PRESETS, 0, 3)
        auto = ["auto"] * self.chance(0.15)
        devices = [self.entry(domain, enabled + OF_AUTO * len(auto)) for _ in range(self.randint(1, 3))]
        return {"domain": domain, "presets": self.presets(enabled + auto), "devices": devices}

    def presets(self, names: list[str]) -> Any:
        return self.choice([names, names, names * 2, [", ".join(names)], ",".join(names) + ","]) if names else []

    def entry(self, domain: str, enabled: list[str]) -> dict[str, Any]:
        name = self.choice(enabled if enabled and self.chance(0.6) else NAMES)
        written = self.choice([name, name, f" {name} ", f"{domain}/{name}"])
        preset = self.choice(enabled if enabled and self.chance(0.5) else PRESETS)
        entry = self.choice([{"name": written}, {"name": written, "preset": preset}, {"preset": preset}])
        if self.chance(0.35):
            entry["groups"] = [self.group() for _ in range(self.choice([0, 1, 1, 1, 2]))]
        if self.chance(0.3):
            entry["probes"] = self.one_or_many([self.probe() for _ in range(self.randint(0, 2))])
        if self.chance(0.35):
            entry["expose"] = self.one_or_many([self.rule() for _ in range(self.randint(0, 4))])
        if self.chance(0.25):
            entry["live"] = self.choice(LIVE)
        if self.chance(0.4):
            nodes = [{"names": "pi-*"}, {"labels": {"Name": "b"}}, {"names": ["nas"], "labels": {}}]
            entry["nodes"] = self.cased(self.choice(nodes))
        if self.chance(0.15):
            # The chart derives nothing from these, though the variables are called like keys that it reads.
            entry |= self.choice([{"count": 2}, {"count": None}, {"env": {"LIVE": "all", "Probes": '{"Name":'}}])
        return self.cased(entry)

    def group(self) -> dict[str, Any]:
        groups = [
            {"paths": [{"path": "/dev/null"}]},
            {"match": {"subsystem": "video4linux"}},
            {"match": {"subsystem": "tty"}, "live": self.choice(LIVE)},
            {"match": [{"subsystem": "drm"}], "live": self.choice(LIVE)},
            {"match": {"subsystem": "usb", "vendor": "0403"}, "live": self.choice([*TRUE, *FALSE, None])},
            {"match": {"uuid": "GPU-*"}},
            {"nvidia": self.choice(["gpu", "memory", " memory "])},
        ]
        return self.cased(self.choice(groups))

    def probe(self) -> Any:
        name = self.choice(["vaapi", "v4l2", "v4l2", "usb", "pci", "nvidia", "rocm", "alsa", "serial"])
        command = self.choice([["true"], ["true"], [], None])
        longer = [{"name": name}, {"name": name, "command": command}, {"command": ["true"]}]
        return self.choice([name, self.cased(self.choice(longer))])

    def rule(self) -> Any:
        name = self.choice(self.choice([LABELS, GLOBS]))
        needs = self.choice([self.some(LABELS, 0, 3), None])
        return self.choice([name, name, self.cased({"name": name, "all": needs})])

    def one_or_many(self, items: list[Any]) -> Any:
        return self.choice([items, items[0] if items else None])

    def cased(self, mapping: dict[str, Any]) -> dict[str, Any]:
        return {self.choice([key, key, key.upper(), key.title()]): value for key, value in mapping.items()}

    def some(self, choices: list[Any], least: int, most: int) -> list[Any]:
        return self.choices(choices, k=self.randint(least, most))

    def chance(self, share: float) -> bool:
        return self.random() < share
