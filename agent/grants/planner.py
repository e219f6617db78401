"""Makes the whole plan from one part for each container, and plans a part again only when something of it changes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from ..model.facts import Entry
from .gate import add_gate
from .live.plan import add_live, live_files
from .plan import File, Holding, Plan, Stamp, add_links, stamp_of
from .portable.plan import add_portable, containers
from .portable.reply import UDEV
from .portable.udev import Properties, UdevFacts
from .shared_folders import add_other_resources, add_usb_blanks
from .sound import add_sound
from .whole_bus import add_bus


class OnHost(Struct, frozen=True):
    """What the plan depends on, apart from the holdings."""

    # As in Inventory.
    majors: Mapping[str, int]
    # The host's raw USB device files.
    usb: Sequence[Entry]
    # The live device files that have left since the last scan.
    gone: frozenset[Stamp]
    udev: Mapping[Stamp, UdevFacts]


class Part:
    """The holdings of one container, or of several that are not yet told apart."""

    def __init__(self, holdings: list[Holding]) -> None:
        self.holdings = holdings
        self.live_files = {stamp_of(entry) for holding in holdings for entry in live_files(holding).values()}
        self._portable = containers(holdings)
        entries = (file.entry for container in self._portable for file in container.files if file.portable)
        # The device files whose udev records it is given.
        self.known_to_udev = {stamp_of(entry): entry for entry in entries if entry and entry.chain}
        # By the host path of a live container's /run/udev: its device files, as udev's events describe them.
        self.events: dict[str, dict[str, Properties]] = {}
        self._is_live = any(holding.grant.live for holding in holdings)
        self._planned: tuple[OnHost, Plan] | None = None

    def plan(self, host: OnHost, on_disk: Mapping[str, File], *, afresh: bool) -> Plan:
        udev = {stamp: host.udev[stamp] for stamp in self.known_to_udev if stamp in host.udev}
        own = OnHost(host.majors, host.usb if self._is_live else (), host.gone, udev)
        if afresh or not self._planned or self._planned[0] != own:
            self._planned = own, self._plan(own, on_disk)
        return self._planned[1]

    def _plan(self, host: OnHost, on_disk: Mapping[str, File]) -> Plan:
        plan = Plan(on_disk)
        for holding in self.holdings:
            add_links(plan, holding)
            add_gate(plan, holding)
            add_sound(plan, holding)
            add_bus(plan, holding)
        add_live(plan, self.holdings, host.majors, host.gone)
        add_other_resources(plan, self.holdings, host.gone)
        add_usb_blanks(plan, self.holdings, host.usb, host.gone)
        self.events = {}
        for container in self._portable:
            properties = add_portable(plan, container, host.udev, host.gone)
            if container.is_live and container.is_known:
                bound = (pair for portable in container.portables for pair in portable.bound)
                self.events |= {folder: properties for inside, folder in bound if inside == UDEV}
        return plan


def parts_for(holdings: Iterable[Holding], earlier: Mapping[object, Part]) -> dict[object, Part]:
    """Each of the `earlier` parts stays if its holdings are the same."""
    groups: dict[object, list[Holding]] = defaultdict(list)
    for holding in holdings:
        groups[holding.container or holding.grant.portable or holding.grant.resource].append(holding)
    parts = {}
    for key, together in groups.items():
        old = earlier.get(key)
        parts[key] = old if old and old.holdings == together else Part(together)
    return parts


def whole_plan(parts: Iterable[Part], host: OnHost, on_disk: Mapping[str, File], *, afresh: bool) -> Plan:
    """A few files depend on what is `on_disk`, so plan `afresh` once that has been read again."""
    plan = Plan(on_disk)
    for part in parts:
        plan.include(part.plan(host, on_disk, afresh=afresh))
    return plan
