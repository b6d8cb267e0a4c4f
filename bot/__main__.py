"""`python -m bot` is `stagebot`."""

import sys

from bot.cli.main import main

sys.exit(main())
