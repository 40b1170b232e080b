"""Environment variables, and the `.env` under them."""

import os

from .env_file import EnvFile


def variables() -> dict[str, str]:
    """The project's `.env` under the process's environment, with no blanks."""
    file = EnvFile.find()
    return (file.values() if file else {}) | _of_process()


def variable(name: str) -> str | None:
    """One of `variables()`, in any letter case."""
    return variables().get(name.upper())


def untrusted_source(name: str) -> EnvFile | None:
    """The `.env` that a variable's value comes from, unless the user has trusted it."""
    file = EnvFile.find()
    if file and name.upper() in file.values() and name.upper() not in _of_process() and not file.trusted:
        return file
    return None


def _of_process() -> dict[str, str]:
    return {name.upper(): value.strip() for name, value in os.environ.items() if value.strip()}
