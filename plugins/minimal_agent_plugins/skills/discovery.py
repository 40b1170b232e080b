"""Finding a workspace's skills."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from attrs import Factory, define, evolve

from minimal_agent.plugins import ResourceFolder
from minimal_agent_plugins._shared.log import log

from .format import Skill, SkillError, read_skill

_ROOTS = (".minimal_agent/skills", ".agents/skills", ".claude/skills")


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
            if winner.plugin or not hidden.plugin:  # to replace a plugin's skill is no mistake
                log.warning("The skill %s is shadowed by %s.", hidden.path, winner.path)
        for path, cause in self.skipped:
            log.warning("The skill %s is skipped: %s.", path, cause)


def discover_skills(workspace: Path | None, packaged: Iterable[ResourceFolder] = ()) -> Skills:
    """The nearest folder wins: the workspace, its ancestors, the user's home, then the plugins' folders."""
    skills, by_name, seen = Skills(), dict[str, Skill](), set[object]()
    files: list[tuple[str | None, Path, Path]] = [
        (None, base, path) for base, path in (_files(workspace, skills) if workspace else ())
    ]
    for each in packaged:
        for folder in _entries(each.path / "skills", skills):
            files += [(each.plugin, each.path, path) for path in _skill_file(folder, skills)]
    for plugin, base, path in files:
        if (real := os.path.realpath(path)) in seen:
            continue  # one skill, linked into several roots
        try:
            skill, text = read_skill(path)
        except SkillError as error:
            skills.skipped.append((path, str(error)))
            continue
        if (base, skill.name, text) in seen:
            continue  # a copy, kept for another program
        skill = evolve(skill, plugin=plugin)
        seen.update([real, (base, skill.name, text)])
        if (winner := by_name.setdefault(skill.name, skill)) is not skill:
            skills.shadowed.append((skill, winner))
    skills.active = [by_name[name] for name in sorted(by_name)]
    return skills


def bases(workspace: Path) -> list[Path]:
    """The folders to look in, the nearest first."""
    home = Path.home().resolve()
    return [*(folder for folder in (workspace, *workspace.parents) if folder != home), home]


def is_foreign(root: Path, base: Path, workspace: Path) -> bool:
    """Whether another user made it, as anyone can in a shared ancestor such as /tmp."""
    owner = root.stat().st_uid
    return owner not in (os.getuid(), base.stat().st_uid) and owner != workspace.stat().st_uid


def _files(workspace: Path, skills: Skills) -> Iterator[tuple[Path, Path]]:
    for base, root in ((folder, folder / name) for folder in bases(workspace) for name in _ROOTS):
        for folder in _entries(root, skills):
            if is_foreign(root, base, workspace):
                skills.skipped.append((root, "it belongs to another user"))
                break
            yield from ((base, path) for path in _skill_file(folder, skills))


def _skill_file(folder: Path, skills: Skills) -> list[Path]:
    return [path for path in _entries(folder, skills) if path.name.lower() == "skill.md"][:1]


def _entries(folder: Path, skills: Skills) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        skills.skipped.append((folder, str(error.strerror)))
        return []
