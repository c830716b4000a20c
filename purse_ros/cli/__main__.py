import sys

from purse_ros.cli import main

sys.exit(main())
