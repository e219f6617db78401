"""A probe makes each call that may block through `alone`."""

from ..runtime.blocking import alone as alone
