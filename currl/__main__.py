import sys

from currl.cli import main

sys.exit(main())
