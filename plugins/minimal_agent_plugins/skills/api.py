"""What other plugins and programs may use."""

from .discovery import Skills, discover_skills
from .format import Skill, SkillError, parse_skill

__all__ = ["Skill", "SkillError", "Skills", "discover_skills", "parse_skill"]
