"""The command `spark-tensor`."""

import argparse
import os
import sys

from spark_tensor._serving import _inspect, _java
from spark_tensor._tensor._errors import TensorError


def main() -> None:
    parser = argparse.ArgumentParser("spark-tensor")
    commands = parser.add_subparsers(required=True, dest="command")
    commands.add_parser("serve", help="serves a saved model; see serve --help")
    inspect = commands.add_parser("inspect", help="describes a snapshot, a table or a model")
    inspect.add_argument("path", metavar="PATH")
    try:
        if sys.argv[1:2] == ["serve"]:
            command = [*_java.command("Serve"), *sys.argv[2:]]
            os.execv(command[0], command)  # So that signals reach the server.
        for line in _inspect.lines(parser.parse_args().path):
            # A model from elsewhere chooses these names, and must not steer the terminal.
            print("".join(each if each.isprintable() else repr(each)[1:-1] for each in line))
    except TensorError as refusal:
        sys.exit(str(refusal))


if __name__ == "__main__":
    main()
