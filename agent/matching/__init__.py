"""From the config and the host's facts to families: what is offered, under which names.

candidates.py                  which device files a scan must read closely
matching.py, groups/           each resource's devices, and why there are not more
identity.py, places.py         what makes a device the same one after a replug or a reboot
after_probes.py                what the probes' answers mean for it
main_file.py                   which of its device files a program wants
gpu_health.py                  a GPU's one health under all its names
auto.py                        the entries that choose last, and have names only where they have hardware
inventory.py, name_shares.py   the names that it goes by, within the node's limit
overlaps.py                    configs that give one piece of hardware out twice
"""
