"""`python -m scatterfuncs`."""

from scatterfuncs.cli import main

if __name__ == "__main__":
    main(prog_name="scatterfuncs")
