"""Taking the parameters' descriptions out of a docstring. The rest stays as it was written."""

import re
from textwrap import dedent

_TITLES = r"(?:Args|Arguments|Params|(?:Other )?Parameters|Keyword Args|Keyword Arguments)"
_INDENTED = r"(?:\n+[ \t]+.*)"
# For each style: the section that lists parameters, and the start of an entry in it.
_STYLES = (
    (rf"^{_TITLES}:[ \t]*({_INDENTED}+)", r"^\*{0,2}(\w+)(?: ?\(.*?\))? ?:"),  # Google
    (  # NumPy
        rf"^{_TITLES}\n-{{3,}}((?:\n+(?!.*\n-{{3,}})[\w*, ]+(?::.*)?(?:$){_INDENTED}*)+)",
        r"^\*{0,2}(\w+(?:, *\w+)*) *(?::.*)?$",
    ),
    (  # Sphinx
        rf"^(:(?:param|parameter|arg|argument|key|keyword) [^:\n]+:.*{_INDENTED}*)",
        r"\A:[^:\n]* \W*(\w+):",
    ),
    (rf"^:type \w+:.*{_INDENTED}*()", r"(?!)"),
)


def split_docstring(doc: str) -> tuple[str, dict[str, str]]:
    """The description of the whole, and of each parameter. `doc` is as `inspect.getdoc` gives it."""
    described: dict[str, str] = {}
    if "\n" not in doc:
        return doc.strip(), described
    for section, entry in _STYLES:
        for body in re.findall(section, doc, re.MULTILINE):
            _, *entries = re.split(entry, dedent(body), flags=re.MULTILINE)
            for names, text in zip(entries[::2], entries[1::2], strict=True):
                if text.strip():
                    described |= {name.strip(): " ".join(text.split()) for name in names.split(",")}
        doc = re.sub(rf"{section}\n*", "", doc, flags=re.MULTILINE)
    return doc.strip(), described
