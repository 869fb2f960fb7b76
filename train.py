"""Train an ensemble; the same as `hs-hub train`.

accelerate launch train.py --recipe quick --output runs/quick    # a laptop
accelerate launch train.py                                       # the paper's 90 members, for GPUs
"""

import sys

from hs_hub.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
