"""`python -m pgn_fairseq` is `pgn`."""

import sys

from pgn_fairseq.apps.cli import main

if __name__ == "__main__":
    sys.exit(main())
