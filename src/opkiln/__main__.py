"""`python -m opkiln`."""

from .cli import main

raise SystemExit(main())
