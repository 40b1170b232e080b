"""edit_file and edit_notebook."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, WithJsonSchema, model_validator

from minimal_agent.tools import ToolError, ToolInput

from .changes import NotFound, edited, encode
from .notebook import Notebook, source_of
from .preview import diff
from .write import Change, ChangeInput, ChangeTool

MAX_EDITS = 100
_BETWEEN_CELLS = "\n\0\n"


class Edit(ToolInput):
    model_config = ConfigDict(extra="forbid")

    old_string: str
    new_string: str
    replace_all: bool = False


# Written out, since the generated schema takes twice the tokens.
_EDIT_SCHEMA = {
    "type": "object",
    "properties": {
        "old_string": {"type": "string"},
        "new_string": {"type": "string"},
        "replace_all": {"type": "boolean"},
    },
}


class EditFileInput(ChangeInput):
    """Replace text in a file.

    old_string must match exactly once, unless replace_all. Or give edits: applied in order, all or none.
    """

    old_string: str | None = None
    new_string: str | None = None
    replace_all: bool | None = None
    edits: list[Annotated[Edit, WithJsonSchema(_EDIT_SCHEMA)]] | None = None

    @model_validator(mode="after")
    def _has_an_edit(self) -> Self:
        if self.edits and (self.old_string or self.new_string):
            raise ValueError("give either edits, or old_string and new_string, and not both")
        if not self.edits and None in (self.old_string, self.new_string):
            raise ValueError("give old_string and new_string, or edits")
        if len(self.edits or ()) > MAX_EDITS:
            raise ValueError(f"give at most {MAX_EDITS} edits")
        return self

    def all_edits(self) -> list[Edit]:
        """Its one edit, or its several."""
        edits = self.edits or [Edit(old_string=self.old_string or "", new_string=self.new_string or "")]
        return (
            [each.model_copy(update={"replace_all": True}) for each in edits] if self.replace_all else edits
        )


class EditFile(ChangeTool[EditFileInput]):
    """`edit_file`: replaces pieces of text in a file."""

    name = "edit_file"
    input_schema = EditFileInput
    verb = "Edit"

    def change(self, args: EditFileInput, path: str, before: bytes | None) -> Change:
        before, edits = before or b"", args.all_edits()
        if notebook := Notebook.parse(path, before):
            try:
                return _edit_cells(notebook, edits)
            except NotFound:
                # The text may be the JSON's own, as grep shows it.
                if encode(edits[0].old_string) not in before.replace(b"\r\n", b"\n"):
                    raise
        after, notes = _apply(before, edits)
        return Change(after, diff(before, after), notes)

    def texts(self, args: EditFileInput) -> tuple[str, str]:
        edits = args.all_edits()
        return "\n".join(each.old_string for each in edits), "\n".join(each.new_string for each in edits)

    def quoted(self, args: EditFileInput) -> str:
        return args.all_edits()[0].old_string


def _apply(content: bytes, edits: list[Edit], *, cells: bool = False) -> tuple[bytes, list[str]]:
    notes: list[str] = []
    for number, edit in enumerate(edits, 1):
        which = f"Edit {number} of {len(edits)}: " if len(edits) > 1 else ""
        try:
            content, note = edited(content, edit.old_string, edit.new_string, edit.replace_all, cells=cells)
        except ToolError as error:
            raise type(error)(f"{which}{error}{' No edit was made.' if which else ''}") from None
        if note:
            notes.append(which + note)
    return content, notes


def _edit_cells(notebook: Notebook, edits: list[Edit]) -> Change:
    shown, _ = notebook.render()
    sources = [source_of(cell) for cell in notebook.cells]
    joined, notes = _apply(encode(_BETWEEN_CELLS.join(sources)), edits, cells=True)
    changed = joined.decode().split(_BETWEEN_CELLS)
    if len(changed) != len(sources):
        raise ToolError("An edit must stay inside one cell. Add or delete cells with edit_notebook.")
    for index, (old, new) in enumerate(zip(sources, changed, strict=True)):
        if old != new:
            notebook.replace(index, new)
    return _notebook_change(shown, notebook, notes)


def _notebook_change(shown_before: str, notebook: Notebook, notes: list[str]) -> Change:
    return Change(encode(notebook.dump()), diff(shown_before, notebook.render()[0]), notes)


class EditNotebookInput(ChangeInput):
    """Change a notebook's cell.

    insert goes after cell, or first.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    action: Literal["replace", "insert", "delete"]
    cell: str | None = None
    source: str | None = None
    cell_type: Literal["code", "markdown", "raw"] | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.action != "insert" and not self.cell:
            raise ValueError(f"{self.action} needs cell, as read_file names it")
        if self.action != "delete" and self.source is None:
            raise ValueError(f"{self.action} needs source")
        return self


class EditNotebook(ChangeTool[EditNotebookInput]):
    """`edit_notebook`: replaces, inserts or deletes a cell of a Jupyter notebook."""

    name = "edit_notebook"
    input_schema = EditNotebookInput
    verb = "Edit"

    def change(self, args: EditNotebookInput, path: str, before: bytes | None) -> Change:
        notebook = Notebook.parse(path, before or b"")
        if notebook is None:
            raise ToolError(f"{path} is not a valid .ipynb notebook of format 4. Use edit_file.")
        shown, _ = notebook.render()
        index, source = notebook.find(args.cell) if args.cell else -1, args.source or ""
        notes = []
        if args.action == "replace":
            notebook.replace(index, source, args.cell_type)
        elif args.action == "insert":
            notebook.insert(index + 1, source, args.cell_type or "code")
            notes.append(f"The new cell is {notebook.name(index + 1)}.")
        else:
            del notebook.cells[index]
        if args.action != "replace" and not all("id" in cell for cell in notebook.cells):
            notes.append("The cells after it have new numbers.")
        return _notebook_change(shown, notebook, notes)

    def texts(self, args: EditNotebookInput) -> tuple[str, str]:
        return "", args.source or ""
