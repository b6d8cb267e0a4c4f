"""Makes `python -m bot` run the `stagebot` command."""

import sys

from bot.cli.main import main

sys.exit(main())
