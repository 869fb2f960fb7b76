"""Publish an ensemble and its members on the Hub; the same as `hs-hub push`.

python push_ensemble.py runs/quick org/name --dry-run
python push_ensemble.py runs/quick org/name --public
"""

import sys

from hs_hub.cli import main

if __name__ == "__main__":
    sys.exit(main(["push", *sys.argv[1:]]))
