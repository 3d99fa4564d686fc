"""Another name for `caldrift.sources.authors`."""

import sys

from caldrift.sources import authors
from caldrift.sources.authors import *  # noqa: F403

sys.modules[__name__] = authors  # The very module, so that setting its SOURCE still takes effect.
