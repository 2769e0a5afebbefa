"""`hpenv check`"""

from argparse import Namespace

from hpenv.trackers import make_tracker
from hpenv.trackers.contract import check_tracker


def main(arguments: Namespace) -> None:
    check_tracker(make_tracker(arguments.tracker, arguments.weights))
    print(f"{arguments.tracker} keeps the contract")
