import sys

from fastlrann.cli import main

if __name__ == "__main__":
    sys.exit(main(["grid", *sys.argv[1:]]))
