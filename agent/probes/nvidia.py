"""What an NVIDIA GPU can do."""

from ..nvidia.capabilities import inspect
from . import Passive

PROBE = Passive(inspect)
