import sys

from currl.cli import run

sys.exit(run())
