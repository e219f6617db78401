"""QEMU's USB sound card and the kernel's dummy one. A card's nodes appear one after another."""

from tests.guest.rig.waiting import until


def test_each_sound_card_is_one_device_with_all_its_nodes(machine, agent, hardware):
    usb = ["/dev/snd/controlC0", "/dev/snd/pcmC0D0p"]
    dummy = ["/dev/snd/controlC1", "/dev/snd/pcmC1D0c", "/dev/snd/pcmC1D0p"]
    hardware.plug("1", "usb-audio", audiodev="sound")
    until(lambda: agent.nodes("sound"), equals=[usb])
    hardware.load("snd_dummy")
    until(lambda: agent.nodes("sound"), equals=[usb, dummy])

    hardware.unplug("1")
    until(lambda: agent.nodes("sound"), equals=[dummy])
    given = agent.admit("sound", agent.offers("sound", 1)[0])
    folder = given["/dev/snd"]
    copies = [node.replace("/dev/snd", folder) for node in dummy]
    assert machine.sh(f"ls {folder}/*C[0-9]*").split() == copies
    assert machine.call("numbers", copies) == machine.call("numbers", dummy)
