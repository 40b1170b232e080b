import base64
import json

import pytest

from minimal_agent.tools.builtin import EditNotebook

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR").decode()


def code(name, source, *outputs):
    count = 1 if outputs else None
    cell = {"cell_type": "code", "execution_count": count, "id": name, "metadata": {}}
    return cell | {"outputs": list(outputs), "source": source}


def document():
    plot = {"output_type": "display_data", "data": {"image/png": PNG, "text/plain": ["<Figure>"]}}
    printed = {"output_type": "stream", "name": "stdout", "text": ["x" * 160_000]}
    cells = [
        {"cell_type": "markdown", "id": "top", "metadata": {"tags": ["a"]}, "source": ["# Café"]},
        code("draw", ['name = "a"\n', "plot(name)"], plot),
        code("12", ["print(x)"], printed),
    ]
    return {"cells": cells, "metadata": {"cells": "python3"}, "nbformat": 4, "nbformat_minor": 5}


def as_jupyter(notebook):
    return json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False) + "\n"


@pytest.fixture
def edit(tools):
    tools.by_name["edit_notebook"] = EditNotebook(tools.root)
    return lambda action, **more: tools("edit_notebook", file_path="n.ipynb", action=action, **more)


async def test_a_notebook_is_read_by_cell_with_short_outputs_and_its_plots(tools):
    tools.put("n.ipynb", as_jupyter(document()))
    page = await tools.read("n.ipynb")
    assert page.startswith(
        '[cell top: markdown]\n# Café\n[cell draw: code]\nname = "a"\nplot(name)\n'
        "[output: image/png]\n<Figure>"
    )
    assert len(page) < 2500 and "158,000 characters left out" in page
    assert [part.image_url.url for part in tools.parts] == [f"data:image/png;base64,{PNG}"]
    await tools.read("n.ipynb", limit=2)
    assert not tools.parts


@pytest.mark.parametrize(
    "save",
    [
        as_jupyter,
        lambda notebook: "\ufeff" + as_jupyter(notebook).replace("\n", "\r\n"),
        lambda notebook: json.dumps(notebook, indent=2, sort_keys=True, ensure_ascii=False),
        lambda notebook: json.dumps(notebook, sort_keys=True, ensure_ascii=False),
    ],
)
async def test_cells_are_changed_and_the_file_is_as_its_editor_would_save_it(tools, edit, save):
    expected = document()
    file = tools.put("n.ipynb", save(expected))
    await tools.read("n.ipynb")
    await edit("replace", cell="draw", source="a\né")
    await edit("delete", cell=12)
    answer = await edit("insert", cell="top", source="b")
    name = answer.split("The new cell is ")[1][:8]
    expected["cells"][1:] = [code(name, ["b"]), code("draw", ["a\n", "é"])]
    assert file.read_bytes() == save(expected).encode()
    assert "-plot(name)\n-[output: image/png]" in tools.asked[0]


async def test_cells_without_ids_go_by_number_and_can_change_type(tools, edit):
    empty = {"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 2}
    file = tools.put("n.ipynb", as_jupyter(empty))
    assert "has not read it" in await edit("insert", source="a")
    await tools.read("n.ipynb")
    await edit("insert", source="a")
    await edit("replace", cell="1", source="b", cell_type="markdown")
    assert "The cells are: 1." in await edit("delete", cell="2")
    cell = {"cell_type": "markdown", "metadata": {}, "source": ["b"]}
    assert file.read_text() == as_jupyter(empty | {"cells": [cell]})


async def test_edit_file_takes_a_cells_text_or_the_json_and_never_breaks_the_notebook(tools):
    expected = document()
    file = tools.put("n.ipynb", as_jupyter(expected))
    await tools.read("n.ipynb")
    await tools.edit("n.ipynb", '"a"\nplot', '"b"\nshow')
    await tools.edit("n.ipynb", "python3", "julia")
    assert "no longer be a valid" in await tools.edit("n.ipynb", '"julia"', "julia")
    assert "no longer be a valid" in await tools.write("n.ipynb", "[cell top: markdown]")
    expected["cells"][1] = code("draw", ['name = "b"\n', "show(name)"])
    assert file.read_text() == as_jupyter(expected | {"metadata": {"cells": "julia"}})


async def test_a_damaged_notebook_is_text(tools, edit):
    tools.put("n.ipynb", "<<<<<<< HEAD\n{}")
    assert await tools.read("n.ipynb") == "1\t<<<<<<< HEAD\n2\t{}"
    assert "not a valid .ipynb" in await edit("insert", source="a")
