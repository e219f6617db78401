"""How either API has the live folders made before it replies."""

from collections.abc import Awaitable, Callable

from ..ledger.ledger import Ledger, Refused

# Returns once the folders of a resource's claims are there. Raises Refused.
Furnish = Callable[[str], Awaitable[None]]


async def no_folders(resource: str) -> None:
    raise Refused(f"{resource} is live, and nothing keeps its folders")


def ledgers_own(ledger: Ledger) -> Furnish:
    """For a program that was written against an earlier release, and sets `furnish` on its ledger."""
    return getattr(ledger, "furnish", no_folders)
