"""How far a lasting answer reaches, and how the person is told."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import evolve, frozen

from minimal_agent.plugins import owner_key
from minimal_agent.tools import Access, GuardedCall, origin_of

from .discards import what_it_discards
from .grants import OWNER, PREFIX, Grant
from .prefixes import usual_prefixes

EDITS = "edits in the workspace"
SANDBOXED = "sandboxed commands"
_FILES = ("read", "search", "write")


@frozen
class GrantOptions:
    """The grants that a lasting answer to one call would give, and those that cover it."""

    session: Grant
    """What "session" gives."""
    always: Sequence[Grant]
    """What "always" gives. Empty where it could not be saved, or kept from other programs."""
    covering: Sequence[Grant]
    """Any of these lets the call go ahead."""
    labels: Mapping[str, str]
    """What each answer covers, in a few words."""
    notice: str
    by_command: Sequence[Sequence[Grant]] = ()
    """A line also goes ahead if, for each of its commands, one of these is saved."""
    loss: str = ""
    """What the command discards. Then no lasting answer is offered."""


def grant_options(call: GuardedCall, accesses: Sequence[Access], confined: bool) -> GrantOptions | None:
    """None if no answer should last. It looks at the disk."""
    view, tool, origin = call.ctx.session, call.tool.name, origin_of(call.tool)
    declared = origin.name if origin else tool
    workspace = view.workspace_root
    limits = [limit for each in accesses for limit in _limits(each, workspace, confined)]
    owner = [(OWNER, owner_key(view.owner))] if view.owner else []
    # A grant stays with the tool, whatever it is called and whoever else takes its name.
    whose = [*owner, ("plugin", origin.supplier)] if origin and origin.supplier else owner
    exact = _grant(workspace, declared, [*whose, *limits])
    if not workspace or view.in_memory:
        always = None
    elif accesses:
        always = exact
    elif call.agent and view.records_dir:
        # Only the name says what such a tool does, and another agent's tool of that name may do anything.
        program = [("agent", call.agent), ("sessions in", os.path.realpath(view.records_dir))]
        always = _grant(workspace, declared, [*whose, *program])
    else:
        always = None
    kinds = {each.kind for each in accesses}
    if confined and len(accesses) == 1:
        return _for_sandboxed(accesses[0], exact, always is not None, [*whose, *limits[1:]])
    if confined and any(each.altered for each in accesses):
        return None  # a command that nobody was asked about may have given the same words another meaning
    saved = [always] if always else []
    covering = [exact, *saved]
    notice = _notice(tool, accesses, workspace)
    if call.tool.category == "files" and "write" in kinds and not limits:
        edits = _grant(workspace, EDITS, owner)
        labels = _labels(EDITS, f"{tool} on any file")
        notice = f'"Session" allows all edits in {workspace or "the workspace"} for this session.'
        if always:
            notice += f' "Always" allows {tool} there from now on.'
        return GrantOptions(edits, saved, [edits, *covering], labels, notice)
    what = "this same command" if "run" in kinds else "such calls"
    return GrantOptions(exact, saved, covering, _labels(what, what), notice)


def stays_in(folder: Path, accesses: Sequence[Access], confined: bool) -> bool:
    """Whether a call in this workspace uses only its files and sandboxed commands. It looks at the disk."""
    limits = [limit for each in accesses for limit in _limits(each, folder, confined)]
    return bool(accesses) and all(kind == "run" for kind, _ in limits)


def _for_sandboxed(
    command: Access, exact: Grant, can_save: bool, limits: Sequence[tuple[str, str]]
) -> GrantOptions:
    """For a command that asks for neither the network nor an outside path."""

    def grant(kind: str, target: str) -> Grant:
        return evolve(exact, target=json.dumps([(kind, target), *limits], ensure_ascii=False))

    if loss := what_it_discards(command.target, command.root):
        own = [] if command.altered else [exact]
        return GrantOptions(exact, own if can_save else [], own, {}, "", loss=loss)
    every = grant(SANDBOXED, "")
    notice = (
        "Allowing it for this session covers every sandboxed command, with no network or outside path. "
        "Git commands that discard work still ask."
    )
    if command.altered:
        return GrantOptions(every, [], [every], _labels(SANDBOXED, ""), notice)
    prefixes = usual_prefixes(command.target, command.root)
    usual = list(dict.fromkeys(each[0] for each in prefixes))
    always = [grant(PREFIX, each) for each in usual] or [exact]
    quoted = " or ".join(f'"{each}"' for each in usual)
    what = f"{PREFIX} {quoted}" if usual else "this same command"
    if can_save:
        notice += f' "Always" covers {what}.'
    by_command = [[grant(PREFIX, prefix) for prefix in each] for each in prefixes]
    labels = _labels(SANDBOXED, what)
    return GrantOptions(every, always if can_save else [], [every, exact], labels, notice, by_command)


def _labels(session: str, always: str) -> dict[str, str]:
    return {"session": f"{session}, for this session", "always": f"{always}, from now on in this workspace"}


def _grant(workspace: Path | None, tool: str, limits: Sequence[tuple[str, str]]) -> Grant:
    return Grant(str(workspace or ""), tool, json.dumps(limits, ensure_ascii=False) if limits else "")


def _limits(access: Access, workspace: Path | None, confined: bool) -> list[tuple[str, str]]:
    root = _root(access, workspace)
    # A tool can be built with a folder of its own.
    elsewhere = [] if root is None or (workspace and root == workspace.resolve()) else [("in", str(root))]
    if access.kind in _FILES:
        outside = _outside(access, workspace)
        return [(access.kind, str(outside))] if outside else elsewhere
    if access.kind == "run":
        # Consent to a command in the sandbox is no consent to the same words outside it.
        return [("run" if confined else "run unsandboxed", access.target), *elsewhere]
    return [(access.kind, access.target)]


def _root(access: Access, workspace: Path | None) -> Path | None:
    root = access.root or workspace
    return root.resolve() if root else None


def _outside(access: Access, workspace: Path | None) -> Path | None:
    """The file that it really reaches, if that is not within the tool's folder."""
    root = _root(access, workspace)
    path = Path(os.path.realpath(Path(root or ".", os.path.expanduser(access.target))))  # noqa: PTH111
    return None if root and path.is_relative_to(root) else path


def _notice(tool: str, accesses: Sequence[Access], workspace: Path | None) -> str:
    wider = [] if accesses else ["with any arguments"]
    for each in accesses:
        if each.kind == "host":
            wider.append(f"to {each.target}")
        elif each.kind in _FILES:
            wider.append(f"on {_outside(each, workspace) or f'any file in {_root(each, workspace)}'}")
    if not wider:
        return ""
    return f"Allowing it more than once covers every {tool} call {', '.join(dict.fromkeys(wider))}."
