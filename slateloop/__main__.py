"""`python -m slateloop` is the `slateloop` command."""

from streams.cli.main import main

if __name__ == "__main__":
    main()
