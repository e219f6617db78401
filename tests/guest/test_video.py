"""vivid, the kernel's virtual camera, which answers the v4l2 probe's ioctls."""

from tests.guest.rig.waiting import PROBE_SECONDS, until


def test_a_camera_is_offered_without_its_metadata_nodes(machine, agent, hardware):
    hardware.load("vivid")
    names = machine.sh("cat /sys/class/video4linux/video*/name").split()
    assert names == [f"vivid-000-{job}" for job in ("vid-cap", "vid-out", "meta-cap", "meta-out")]

    id = agent.offers("video", seconds=PROBE_SECONDS)[0]
    (camera,) = agent.devices("video")
    assert {"capture", "YUYV"} <= set(camera["capabilities"])
    assert "m2m" not in camera["capabilities"]
    given = agent.leads_to(agent.admit("video", id))
    assert given["/dev/video0"] == "/dev/video0"
    assert {"/dev/video2", "/dev/video3"}.isdisjoint(given.values())

    hardware.unload("vivid")
    until(lambda: agent.lists()["video"], equals={id: "Unhealthy"})
