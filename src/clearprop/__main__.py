"""`python -m clearprop`, for where the command is not on the PATH."""

from clearprop.cli import main

if __name__ == "__main__":
    main()
