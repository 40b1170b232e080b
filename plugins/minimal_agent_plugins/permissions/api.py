"""What front ends and other stores may use."""

from .config import PermissionsConfig
from .grants import Grant, Grants
from .modes import MEANINGS, Modes, available_modes
from .profiles import Toggles
from .scratch import ScratchWorkspace

__all__ = [
    "MEANINGS",
    "Grant",
    "Grants",
    "Modes",
    "PermissionsConfig",
    "ScratchWorkspace",
    "Toggles",
    "available_modes",
]
