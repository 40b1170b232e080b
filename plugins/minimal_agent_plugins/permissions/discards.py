"""Commands that discard work or history, which no broad answer covers."""

from contextlib import suppress
from pathlib import Path

from .shell_lines import MAX_PARSED, Words, every_command, program

_CHANGES = "can discard uncommitted changes"
_HISTORY = "can discard commits"
_GIT_OPTIONS_WITH_VALUES = {"-C", "-c", "--config-env", "--git-dir", "--namespace", "--work-tree"}
# For each of git's commands: the words that make it discard something, and what. With none, it always does.
_DISCARDING = {
    "am": ("--abort --skip", _CHANGES),
    "branch": ("-D -M -C -f --force", _HISTORY),
    "checkout": ("-B", _HISTORY),
    "checkout-index": ("-f --force", _CHANGES),
    "cherry-pick": ("--abort --skip", _CHANGES),
    "filter-branch": ("", _HISTORY),
    "filter-repo": ("", _HISTORY),
    "gc": ("--prune", _HISTORY),
    "merge": ("--abort", _CHANGES),
    "prune": ("", _HISTORY),
    "push": ("-d -f --delete --force --force-with-lease --mirror --prune", _HISTORY),
    "read-tree": ("--reset", _CHANGES),
    "rebase": ("--abort --skip", _CHANGES),
    "reflog": ("delete drop expire", "deletes the record by which lost commits are found"),
    "reset": ("--hard --keep --merge", "can discard uncommitted changes and commits"),
    "revert": ("--abort --skip", _CHANGES),
    "rm": ("-f --force", _CHANGES),
    "stash": ("clear drop", "deletes stashed changes"),
    "submodule": ("-f --force", _CHANGES),
    "switch": (
        "-C -f --discard-changes --force --force-create",
        "can discard uncommitted changes or commits",
    ),
    "tag": ("-d -f --delete --force", "deletes or moves a tag"),
    "update-ref": ("", _HISTORY),
    "worktree": ("-B -f --force remove", "can discard a worktree's files or commits"),
}


def what_it_discards(line: str, workspace: Path | None) -> str | None:
    """As a sentence. It looks at the disk, but not into scripts or aliases."""
    if len(line) > MAX_PARSED:
        return "The command is too long to tell whether it discards work."
    for words in every_command(line):
        name = program(words[0])
        if name == "git" and (loss := _by_git(words[1:], workspace)):
            return loss
        if name == "rm" and any(
            ".git" in Path(each).parts and not each.endswith(".lock") for each in _known(words)
        ):
            return "It deletes a repository's own data, which no rewind brings back."
    return None


def _by_git(words: Words, workspace: Path | None) -> str | None:
    while words and (words[0] or "").startswith("-"):
        words = words[2 if words[0] in _GIT_OPTIONS_WITH_VALUES else 1 :]
    if not words:
        return None
    command, *args = words
    if command is None:
        return "Its words do not show whether git would discard work."
    if command == "submodule" and "foreach" in args:
        script = " ".join(
            each for each in _known(args) if each not in ("foreach", "--recursive", "--quiet", "-q")
        )
        return what_it_discards(script, workspace)
    loss = _loss(command, args, workspace)
    return loss and f"git {command} {loss}."


def _loss(command: str, args: Words, workspace: Path | None) -> str | None:
    if command == "clean":
        if _has(args, "-n --dry-run") and not _has(args, "-e --no-dry-run"):
            return None
        if _has(args, "-x -X") or None in args:
            return "deletes untracked files, and no rewind brings back those that git ignores"
        return "deletes untracked files"
    if command == "restore":
        only_unstages = _has(args, "-S --staged") and not _has(args, "-W --worktree")
        return None if only_unstages else _CHANGES
    if command == "checkout" and not _only_switches(args, workspace):
        return _CHANGES
    if command == "push" and any(each.startswith(("+", ":")) for each in _known(args)):
        return _HISTORY
    if command not in _DISCARDING:
        return None
    signs, loss = _DISCARDING[command]
    if command in ("reflog", "stash"):
        args = args[:1]  # the rest may be a message
    return loss if not signs or None in args or _has(args, signs) else None


def _only_switches(args: Words, workspace: Path | None) -> bool:
    """`git checkout NAME` overwrites the file of that name, unless there is such a branch."""
    if "--" in args or _has(args, "-f -p --force --patch --pathspec-from-file"):
        return False
    if _has(args, "-b -B -t --detach --orphan --track"):
        return True
    names = [each for each in args if each not in ("-q", "--quiet")]
    if len(names) != 1 or not (name := names[0]) or not workspace:
        return False
    with suppress(OSError, ValueError):
        branch, data = f"refs/heads/{name}", workspace / ".git"
        if name == "-" or (".." not in name and (data / branch).is_file()):
            return True
        packed = data / "packed-refs"
        return packed.is_file() and branch.encode() in packed.read_bytes().split()
    return False


def _has(args: Words, signs: str) -> bool:
    """Git takes short options run together, and long ones cut short."""
    wanted = signs.split()
    for word in _known(args):
        if word == "--":
            break
        if word.startswith("--"):
            found = any(each.startswith(word.partition("=")[0]) for each in wanted)
        elif word.startswith("-"):
            found = any(f"-{letter}" in wanted for letter in word[1:])
        else:
            found = word in wanted
        if found:
            return True
    return False


def _known(words: Words) -> list[str]:
    return [each for each in words if each]
