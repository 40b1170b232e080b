"""What a command line runs, as far as its text shows."""

import re
import shlex
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from tree_sitter import Language, Node

Words = Sequence[str | None]
"""A command's words. None is one that the shell would compute."""

MAX_PARSED = 100_000
_MAX_NESTING = 4
_QUOTED = r"""'[^']*'|"[^"$`\\]*\""""
_LITERAL = re.compile(rf"(?:[\w@%+=:,./^-]|{_QUOTED})+")
# Patterns and ~ give only file names.
_ARGUMENT = re.compile(rf"(?:[\w@%+=:,./^*?~-]|{_QUOTED})+")
_COMPUTED = re.compile(r"[$`*?\[{]")
_JOINERS = {"&&", "||", ";", "|"}
_CHANGE_THE_SHELL = {
    *(".", "alias", "builtin", "command", "declare", "enable", "eval", "exec", "export", "getopts", "hash"),
    *("let", "mapfile", "printf", "read", "readarray", "set", "shopt", "source", "trap", "unset", "wait"),
}
_WRAPPERS = {
    *("!", "builtin", "command", "coproc", "doas", "env", "exec", "find", "nice", "nohup", "setsid"),
    *("stdbuf", "sudo", "time", "timeout", "watch", "xargs"),
}
_SHELLS = {"bash", "dash", "eval", "ksh", "sh", "trap", "zsh"}
_MUTING = re.compile(r"2>&1|[12]?> ?/dev/null")


@cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _parse(line: str) -> "Node":
    from tree_sitter import Parser

    return Parser(_bash()).parse(line.encode(errors="replace")).root_node


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _nodes(root: "Node", *, leaves: Sequence[str] = ()) -> Iterator["Node"]:
    """In the order of the text. It does not look within a node whose type is in `leaves`."""
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        if node.type not in leaves:
            stack += reversed(node.children)


def plain_commands(line: str, *, muting: bool = False) -> list[list[str]] | None:
    """Each command's words, if the line is nothing but plain commands in lists and pipes.

    `muting` lets a command end with `2>&1` or `>/dev/null`.
    """
    if len(line) > MAX_PARSED or (root := _parse(line)).has_error:
        return None
    source, end, separated = line.encode(errors="replace"), 0, True
    commands: list[list[str]] = []
    for node in _nodes(root, leaves=("command", "file_redirect")):
        if node.type in ("program", "list", "pipeline", "redirected_statement"):
            continue
        # The parser skips more kinds of space than bash does, so what lies between its nodes is checked.
        gap, end = source[end : node.start_byte], node.end_byte
        if gap.strip(b" \t\n"):
            return None
        if node.type in _JOINERS:
            separated = True
            continue
        if muting and node.type == "file_redirect" and _MUTING.fullmatch(_text(node)):
            if separated or not gap or b"\n" in gap:
                return None
            continue
        words = _plain_words(node) if node.type == "command" and (separated or b"\n" in gap) else None
        if not words or (commands and commands[-1][0] in _CHANGE_THE_SHELL):
            return None
        commands.append(words)
        separated = False
    return commands if commands and not source[end:].strip(b" \t\n") else None


def _plain_words(command: "Node") -> list[str] | None:
    words = [_text(each) for each in command.children]
    if command.children[0].type != "command_name" or "=" in words[0] or not _LITERAL.fullmatch(words[0]):
        return None
    if not all(map(_ARGUMENT.fullmatch, words)):
        return None
    if not re.fullmatch("[ \t]+".join(map(re.escape, words)), _text(command)):
        return None
    return [shlex.split(word)[0] for word in words]


def is_within(line: str, prefixes: Sequence[str]) -> bool:
    """Whether it surely runs nothing but commands that start with one of these."""
    starts = [shlex.split(each) for each in prefixes]
    commands = plain_commands(line) if starts else None
    return commands is not None and all(
        any(words[: len(start)] == start for start in starts) for words in commands
    )


def runs(line: str, prefix: str) -> Literal["yes", "maybe", "no"]:
    """Whether a command with this prefix is anywhere in it. It does not look into scripts or programs."""
    start = shlex.split(prefix)
    answers = {_starts(words, start) for words in every_command(line)}
    return "yes" if "yes" in answers else "maybe" if "maybe" in answers else "no"


def every_command(line: str, depth: int = _MAX_NESTING) -> Iterator[Words]:
    """Also those in substitutions, and behind `sudo` or `sh -c`."""
    if not depth or len(line) > MAX_PARSED:
        yield [None]
        return
    root = _parse(line.replace("\\\n", ""))
    if root.has_error:
        yield [None]
    for node in _nodes(root):
        if node.type in ("command", "declaration_command", "unset_command"):
            yield from _with_wrapped([_value(each) for each in _word_nodes(node)], depth)


def _word_nodes(command: "Node") -> list["Node"]:
    words = [each for each in command.children if not each.type.endswith(("_assignment", "_redirect"))]
    # The parser takes the words after a redirection for more of its targets, and hangs it on the whole list.
    node = command
    while node.parent and node.parent.type != "redirected_statement" and not node.next_sibling:
        node = node.parent
    if node.parent and node.parent.type == "redirected_statement":
        for redirect in node.parent.children_by_field_name("redirect"):
            words += redirect.children_by_field_name("destination")[1:]
            words += redirect.children_by_field_name("argument")
    return words


def _value(word: "Node") -> str | None:
    text = _text(word)
    if _COMPUTED.search(re.sub(_QUOTED, "", text)) and text not in ("[", "{}"):
        return None
    try:
        return " ".join(shlex.split(text))
    except ValueError:
        return None


def _with_wrapped(words: Words, depth: int) -> Iterator[Words]:
    """The command, and those that it may run for its arguments, as `sudo` and `sh -c` do."""
    if not words:
        return
    # Each wrapper has options of its own, so any later word may be where its command starts.
    is_wrapper = program(words[0]) in _WRAPPERS
    for at in range(len(words) if is_wrapper else 1):
        if at and words[at] is None and program(words[0]) == "find":
            continue
        yield words[at : at + 100]
        if program(words[at]) in _SHELLS:
            scripts = [each for each in words[at + 1 : at + 100] if not (each or "").startswith("-")]
            if None in scripts:
                yield [None]
            known = [each for each in scripts if each]
            for script in [" ".join(known)] if words[at] == "eval" else known:
                yield from every_command(script, depth - 1)


def program(word: str | None) -> str | None:
    return word and word.rpartition("/")[2].casefold()


def _starts(words: Words, start: Sequence[str]) -> Literal["yes", "maybe", "no"]:
    """Options may come between the prefix's words, as in `git -C lib push`, and its own may come late."""
    if words[0] is None:
        return "maybe"
    if program(words[0]) != program(start[0]):
        return "no"
    wanted, may_be_value = list(start[1:]), False
    for word in words[1:]:
        if not wanted:
            break
        if word is None:
            return "maybe"
        if word == wanted[0]:
            del wanted[0]
        elif not (word.startswith("-") or may_be_value or wanted[0].startswith("-")):
            return "no"
        may_be_value = word.startswith("-")
    return "no" if wanted else "yes"
