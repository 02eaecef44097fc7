"""The command `spark-tensor`."""

import argparse
import sys

from spark_tensor._serving import _inspect, _serve
from spark_tensor._tensor._errors import TensorError


def main() -> None:
    parser = argparse.ArgumentParser("spark-tensor")
    commands = parser.add_subparsers(required=True, dest="command")
    commands.add_parser("serve", help="serves a saved model; see serve --help")
    inspect = commands.add_parser("inspect", help="describes a snapshot, a table or a model")
    inspect.add_argument("path", metavar="PATH")
    inspect.add_argument(
        "--rows", type=int, default=5, metavar="N", help="how many rows to show (default: 5)"
    )
    inspect.add_argument(
        "--verify",
        action="store_true",
        help="reads every block, or a model's weights, and fails if any is damaged or missing",
    )
    try:
        if sys.argv[1:2] == ["serve"]:
            _serve.run(sys.argv[2:])
        options = parser.parse_args()
        for line in _inspect.lines(options.path, options.rows, options.verify):
            print(_escaped(line), flush=True)
    except TensorError as refusal:
        sys.exit(_escaped(str(refusal)))


def _escaped(text: str) -> str:
    """Escapes control characters, so that names and cells from a file cannot steer the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


if __name__ == "__main__":
    main()
