"""The prepared claims as the ledger's holders."""

import time
from collections.abc import Collection, Mapping

from ..ledger.claim import Holder
from ..ledger.ledger import Ledger, Record
from .files import ClaimFiles
from .record import Prepared, decode


def record_files(home: str) -> ClaimFiles:
    # The CDI folder is a tmpfs, so the records lie with the kubelet's own.
    return ClaimFiles(home, "claim-", durable=True)


def read_records(files: ClaimFiles) -> tuple[dict[str, Prepared], dict[str, str]]:
    """By UID: the records, and a warning for each file that cannot be read."""
    records, unreadable = {}, {}
    for uid in files.uids():
        try:
            records[uid] = decode(files.read(uid))
        except (OSError, ValueError) as error:
            unreadable[uid] = (
                f"cannot read {files.path(uid)} ({error}), so that claim is not shown and does not follow a "
                "replug; replace its pod"
            )
    return records, unreadable


def adopt(ledger: Ledger, records: Collection[Prepared], pods: Mapping[str, tuple[Holder, ...]]) -> None:
    """Makes the ledger's claims those of the records. `pods` has the pods of each claim that several may share."""
    named: list[Record] = []
    located: list[Record] = []
    for record in records:
        recorded = Holder(pod=record.pod, namespace=record.namespace, uid=record.pod_uid)
        first, *others = pods.get(record.uid) or [recorded, *(Holder(uid=uid) for uid in record.joined)]
        for share in record.booked:
            for id in share.grant.ids:
                named.append(Record(share.resource, id, first, sharers=tuple(others)))
                located.append(Record(share.resource, id, Holder(uid=first.uid), share.grant, ours=True))
    held = {(record.name, record.id) for record in named}
    ledger.release([claim for claim in ledger.claims() if (claim.name, claim.id) not in held])
    ledger.keep_for_holders(located)
    ledger.adopt(named, located, time.monotonic())
