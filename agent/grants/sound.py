"""A sound card keeps the kernel's names, so that a container which restarts finds it under its new number.

ALSA opens a card's device files only by those names, and a reply is fixed for the pod's life. So the reply names one
folder as the device /dev/snd, whose files the runtime lists at each start. On the host:

    STATE/links/KEY-snd          a tethered link to the folder
    STATE/links/KEY-snd-files/   a copy of each device file

Containers have these paths for life, so they must not change. Under DRA, the CDI spec is written anew instead.
"""

from msgspec.structs import replace

from ..model.device import Node
from ..model.facts import Entry
from ..model.names import digest
from .grant import Grant
from .plan import FOLDER, Holding, Link, Plan, copy_of, tethered
from .reply import Reply

SOUND = "/dev/snd"


def with_sound_folder(reply: Reply) -> Reply:
    cards = [grant for grant in reply.grants if _paths_in_folder(grant)]
    if not cards:
        return reply
    key = digest(" ".join(f"{grant.gate} {grant.ids}" for grant in cards), 16)
    link = f"{cards[0].gate.rpartition('/')[0]}/{key}-snd"
    paths = {path for grant in cards for path in _paths_in_folder(grant)}
    replaced = [node for node in reply.nodes if node.container_path in paths and not node.mount]
    nodes = [node for node in reply.nodes if node not in replaced]
    nodes.append(Node(Entry(SOUND, SOUND, "folder"), SOUND, replaced[0].permissions, link=link))
    grants = (replace(grant, sound=link) if grant in cards else grant for grant in reply.grants)
    return Reply(tuple(nodes), reply.env, tuple(grants))


def folder_of(grant: Grant) -> str:
    return f"{grant.sound}-files"


def add_sound(plan: Plan, holding: Holding) -> None:
    grant, location = holding.grant, holding.location
    if not grant.sound:
        return
    folder = folder_of(grant)
    plan.cover(grant.sound, is_known=location is not None)
    plan.cover(folder, is_known=location is not None)
    plan.add_root(grant.sound.rpartition("/")[0], grant.resource)
    plan.add(folder, FOLDER)
    for entry in location.files.values() if location else ():
        if entry.path.startswith(f"{SOUND}/"):
            plan.add(f"{folder}/{entry.name}", copy_of(entry, grant))
            plan.add(grant.sound, Link(tethered(entry, folder)))


def _paths_in_folder(grant: Grant) -> list[str]:
    """Without a gate, the container could start with an empty folder. A mountPath is the user's own choice."""
    if not grant.gate or not grant.config or grant.config.groups[0].mount_path:
        return []
    return [file.container_path for file in grant.files if file.container_path.startswith(f"{SOUND}/")]
