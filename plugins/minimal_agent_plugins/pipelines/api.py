"""Reading a pipeline, for plugins that install one."""

from .format import Pipeline, parse_pipeline
from .library import FOLDER

__all__ = ["FOLDER", "Pipeline", "parse_pipeline"]
