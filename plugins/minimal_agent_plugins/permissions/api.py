"""What front ends and other stores may use."""

from .config import PermissionsConfig
from .grants import Grant, Grants
from .profiles import Toggles

__all__ = ["Grant", "Grants", "PermissionsConfig", "Toggles"]
