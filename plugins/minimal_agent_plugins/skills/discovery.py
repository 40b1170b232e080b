"""Finding a workspace's skills."""

import os
from collections.abc import Iterator
from pathlib import Path

from attrs import Factory, define

from minimal_agent_plugins._shared.log import log

from .format import Skill, SkillError, read_skill

_ROOTS = (".minimal_agent/skills", ".agents/skills")


@define
class Skills:
    """What `discover_skills` found."""

    active: list[Skill] = Factory(list)
    shadowed: list[tuple[Skill, Skill]] = Factory(list)
    """Each hidden skill, with the one that hides it."""
    skipped: list[tuple[Path, str]] = Factory(list)
    """Each file that could not be loaded, with the cause."""

    def warn(self) -> None:
        """Log each skill that is shadowed or skipped."""
        for hidden, winner in self.shadowed:
            log.warning("The skill %s is shadowed by %s.", hidden.path, winner.path)
        for path, cause in self.skipped:
            log.warning("The skill %s is skipped: %s.", path, cause)


def discover_skills(workspace: Path) -> Skills:
    """The nearest folder wins: the workspace, then its ancestors, then the user's home."""
    skills, by_name, seen = Skills(), dict[str, Skill](), set[str]()
    for path in _files(workspace, skills):
        if (real := os.path.realpath(path)) in seen:
            continue  # one skill, linked into several roots
        try:
            skill, _ = read_skill(path)
        except SkillError as error:
            skills.skipped.append((path, str(error)))
            continue
        seen.add(real)
        if (winner := by_name.setdefault(skill.name, skill)) is not skill:
            skills.shadowed.append((skill, winner))
    skills.active = [by_name[name] for name in sorted(by_name)]
    return skills


def _files(workspace: Path, skills: Skills) -> Iterator[Path]:
    home = Path.home().resolve()
    folders = [*(folder for folder in (workspace, *workspace.parents) if folder != home), home]
    for base, root in ((folder, folder / name) for folder in folders for name in _ROOTS):
        for folder in _entries(root, skills):
            # Anyone can make a folder in a shared ancestor such as /tmp.
            if root.stat().st_uid not in (os.getuid(), base.stat().st_uid, workspace.stat().st_uid):
                skills.skipped.append((root, "it belongs to another user"))
                break
            yield from [path for path in _entries(folder, skills) if path.name.lower() == "skill.md"][:1]


def _entries(folder: Path, skills: Skills) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        skills.skipped.append((folder, str(error.strerror)))
        return []
