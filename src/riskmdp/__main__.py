import sys

from riskmdp.cli import main

sys.exit(main())
