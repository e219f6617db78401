"""Which pods in the kubelet's checkpoint have been deleted.

A kubelet before 1.32 takes the pod that it admitted last to be running until it admits another. So that pod stays in
each checkpoint that it writes. But a pod that one run of the kubelet has listed, and lists no more, is gone.
"""

from collections.abc import Iterable, Sequence

from .claim import Claim
from .ledger import Record


class DeletedPods:
    def __init__(self) -> None:
        self._kubelet: object = None
        # By UID, the namespace and name of each holder that this run of the kubelet has listed.
        self._names: dict[str, str] = {}
        self._deleted: set[str] = set()

    def note_pods(self, kubelet: object, pods: frozenset[str]) -> None:
        """`kubelet` tells one run of the kubelet from the next, which lists its pods only by and by."""
        if kubelet != self._kubelet:
            self._kubelet, self._names = kubelet, {}
        # One that lists no pod at all proves nothing.
        if pods or not self._names:
            self._deleted = {uid for uid, name in self._names.items() if name not in pods}

    def note_holders(self, claims: Iterable[Claim], listed: Sequence[Record]) -> None:
        """Only the checkpoint has UIDs, and only List has names. A confirmed claim has both of the same pod."""
        names = {(record.name, record.id): str(record.holder) for record in listed}
        for claim in claims:
            if claim.confirmed and claim.holder.uid and (name := names.get((claim.name, claim.id))):
                self._names[claim.holder.uid] = name

    def without(self, stored: Sequence[Record]) -> list[Record]:
        """A checkpoint's records, less those of deleted pods."""
        uids = {record.holder.uid for record in stored}
        self._names = {uid: name for uid, name in self._names.items() if uid in uids}
        return [record for record in stored if record.holder.uid not in self._deleted]
