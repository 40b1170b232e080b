"""Building HTML and XML as a tree, in which text can only be text."""

from xml.etree.ElementTree import Element, SubElement

from minimal_agent.cli import printable


def add(parent: Element, tag: str, text: object = "", css: str = "", **attributes: object) -> Element:
    """Append an element. `css` is its class, and an underscore in an attribute's name is a hyphen."""
    if css:
        attributes["class"] = css
    values = {name.replace("_", "-"): _storable(value) for name, value in attributes.items()}
    element = SubElement(parent, tag, values)
    element.text = _storable(text)
    return element


def _storable(value: object) -> str:
    """XML cannot hold control characters or these two, even escaped."""
    return printable(str(value)).replace("\ufffe", r"\ufffe").replace("\uffff", r"\uffff")
