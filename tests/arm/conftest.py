"""With this folder among pytest's arguments, the system tests start the agent on $ARM_PYTHON. See ./run."""

import os

from tests.support import node, waiting

node.AGENT[0] = os.environ["ARM_PYTHON"]
# An emulated agent takes ten times as long to start.
waiting.until.__defaults__ = (90,)
