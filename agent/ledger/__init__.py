"""Who holds what. A claim is a fact, which is frozen, and a question, which one pure function answers.

granted.py, locate.py       what a holder was given, and where that is now
claim.py                    both, with the holder
ledger.py, book.py          the one writer, and its page for each resource, from which the lists follow
tokens.py                   the list of `.slots`
placement.py, admission.py  which IDs a container should get, and whether it may
reply.py, variables.py      what it is then given
kubevirt.py                 and what KubeVirt is told of it
holds.py, trace.py          how a survey follows a holder's paths and links
old_places.py               also where an earlier release named them by a number of that boot
returns.py                  a held USB device that comes back as something else
reach.py                    which of them matter, and whether they have gone astray
start_check.py              whether a container may start with its pod's first reply
deleted_pods.py             what an old kubelet's checkpoint is wrong about
describe.py, feed.py  the view of it
held_files.py, held_task.py  what was last seen of held devices
"""
