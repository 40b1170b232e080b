"""`tox -e live [-- BACKEND...]`: the provider contract on real vendors, which bill for it."""

import asyncio
import sys
from contextlib import chdir
from tempfile import TemporaryDirectory

import click

from tests.live.vendors import VENDORS, run


@click.command()
@click.argument("backends", nargs=-1, type=click.Choice(list(VENDORS)))
def main(backends):
    with TemporaryDirectory() as folder, chdir(folder):
        sys.exit(not asyncio.run(run(backends or VENDORS)))


main()
