from functools import partial

from tests.support import waiting

# Shorter than the period of the agent's timer, so that the timer alone cannot carry a test with several steps.
EVENT_SECONDS = 28
# A probe that runs out of time on a loaded machine is tried again.
PROBE_SECONDS = 90
# Each look takes time from the guest's only processor.
until = partial(waiting.until, seconds=EVENT_SECONDS, every=0.5)
