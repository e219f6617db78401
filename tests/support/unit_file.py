"""The host service's systemd unit."""

from pathlib import Path

UNIT = Path(__file__).parents[2] / "deploy/systemd/device-agent.service"


def setting(name):
    """The words of every line that sets it."""
    lines = (line.partition("=") for line in UNIT.read_text().splitlines())
    return [word for key, _, value in lines if key == name for word in value.split()]
