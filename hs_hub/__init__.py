"""Italian hate-speech detection. Importing this package registers the `haspeede-ensemble` pipeline."""

import sys
from pathlib import Path

__version__ = "0.3.0"

# Torch takes seconds to import, so the command checks its arguments first, and registers afterwards.
if Path(sys.argv[0]).name not in ("hs-hub", "hs-hub.exe") and sys.orig_argv[1:3] != ["-m", "hs_hub"]:
    from .registered import *  # noqa: F403
