"""The list that the model always sees, and the tool that loads one skill."""

from collections.abc import Iterable

from minimal_agent import BaseTool, SessionView, ToolContext
from minimal_agent.context import Placement
from minimal_agent.plugins import off_loop
from minimal_agent.tools import ToolError, ToolInput, ValidationErr
from minimal_agent_plugins.environment.api import ReadableFolders

from .format import Skill, SkillError, read_skill


class SkillInput(ToolInput):
    """Load one of the available skills, then follow its instructions."""

    skill: str
    args: str | None = None


class SkillTool(BaseTool[SkillInput, str]):
    """`skill`: loads a skill's instructions."""

    name = "skill"
    input_schema = SkillInput
    category = "skills"
    is_read_only = limits_output = True

    def __init__(self, skills: Iterable[Skill]) -> None:
        self.skills = {skill.name: skill for skill in skills}

    async def validate(self, args: SkillInput, ctx: ToolContext) -> ValidationErr | None:
        if _key(args.skill) in self.skills:
            return None
        names = ", ".join(name for name, skill in self.skills.items() if skill.is_for_model)
        return ValidationErr(f"there is no skill {args.skill!r}. Available: {names}.")

    async def invoke(self, args: SkillInput, ctx: ToolContext, *, readable: ReadableFolders) -> str:
        path = self.skills[_key(args.skill)].path
        try:
            _, text = await off_loop(read_skill, path)
        except SkillError as error:
            raise ToolError(f"{path} cannot be loaded: {error}.") from None
        readable.add(path.parent)
        arguments = f"\n\nArguments: {args.args}" if args.args else ""
        return f"This skill's own files are in {path.parent}\n\n{text.strip()}{arguments}"


class SkillsContextSource:
    """Lists the available skills in the system prompt."""

    name = "availableSkills"
    placement = Placement.SESSION
    stays = True

    def __init__(self, skills: Iterable[Skill]) -> None:
        self.skills = list(skills)

    async def gather(self, session: SessionView) -> str | None:
        """Each skill's name and description."""
        lines = [f"- {skill.name}: {skill.description}" for skill in self.skills if skill.is_for_model]
        if not lines:
            return None
        return "\n".join(["When one of these fits the task, load it with the skill tool first.", *lines])


def _key(name: str) -> str:
    return name.strip().removeprefix("/").lower()
