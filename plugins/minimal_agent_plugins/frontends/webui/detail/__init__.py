"""What the trace shows for a chosen row, and what can be done from there."""

from fastapi import APIRouter

from . import calls, saving, searching, tools, trying

router = APIRouter(prefix="/ui/sessions/{session_id}", include_in_schema=False)
for part in (calls, tools, trying, saving, searching):
    router.include_router(part.router)
