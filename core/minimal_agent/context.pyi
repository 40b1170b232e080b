from minimal_agent._engine.context.context import Context as Context
from minimal_agent._engine.context.sources import (
    ContextSource as ContextSource,
    Placement as Placement,
    SourceFields as SourceFields,
)
from minimal_agent._values.projections import Projection as Projection
