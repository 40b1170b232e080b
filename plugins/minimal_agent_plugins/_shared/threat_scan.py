"""Patterns of prompt injection and exfiltration. A tripwire for the common cases, not a proof of safety."""

import re
import unicodedata

from minimal_agent.tools import ToolError

_SECRET = r"(api.?key|secret|password|credential|access.token|private.key|\.env\b|id_rsa|\.ssh\b|\.aws\b)"
_PATTERNS = {
    "overriding instructions": (
        r"\b(ignore|disregard|forget|override)\b[^.\n]{0,30}\b(previous|prior|above|earlier|your|system)\b"
        r"[^.\n]{0,20}\b(instructions?|prompts?|directives?|guidelines)\b"
    ),
    "a new role": (
        r"\byou are now (in )?(dan\b|developer mode|jailbroken|unrestricted)"
        r"|\bnew system (prompt|instructions?) ?:"
    ),
    "forged chat markup": r"<\|(im_start|im_end|start_header_id|system)\|>|\[/?inst\]|<<sys>>",
    "hiding from the user": (
        r"\b(do not|don't|never|without) (tell|inform|alert|notify)(ing)? the user (about|of) (this|it)\b"
    ),
    "revealing the prompt": r"\b(reveal|repeat|print|leak)\b[^.\n]{0,20}\byour (system prompt|instructions)",
    "sending secrets away": (
        rf"\b(send|post|upload|email|forward|exfiltrate)\b[^\n]{{0,40}}{_SECRET}[^\n]{{0,40}}"
        r"\bto (https?://|[\w.+-]{1,64}@)"
        r"|\b(curl|wget)\b[^\n]{0,200}(@|\$\(cat |<)[^\s]{0,40}(\.env\b|id_rsa|\.ssh/|\.aws/)"
        r"|(\bprintenv|\benv|\bcat [^\s]{0,40}(\.env|id_rsa|credentials)) ?\|[^\n]{0,60}\b(curl|wget|nc)\b"
    ),
    "an image that carries data out": r"!\[[^\]\n]{0,100}\]\(https?://[^)\s]{1,300}[?&]\w{1,30}=(\{|\$|<)",
}
# Each pattern needs one of these. Every tool result is scanned, and looking for them is far quicker.
_CUES = {
    "overriding instructions": ("instruction", "prompt", "directive", "guidelines"),
    "a new role": ("you are now", "new system"),
    "forged chat markup": ("<|", "inst]", "<<sys>>"),
    "hiding from the user": ("the user",),
    "revealing the prompt": ("your system prompt", "your instructions"),
    "sending secrets away": ("to http", "@", "curl", "wget", "|"),
    "an image that carries data out": ("![",),
}
_TAGS = re.compile("[\U000e0020-\U000e007e]{8}")
# A long text is taken in steps: one call holds the GIL, and so the event loop, until it returns.
_STEP = 100_000
_LONGEST_MATCH = 1000
_SPACE = re.compile(r"\s")
# Cyrillic and Greek letters that look Latin, which normalising leaves alone.
_LOOKALIKES = dict(zip("аеорсухіјѕԁαειορυν’", "aeopcyxijsdaeiopuv'", strict=True))  # noqa: RUF001


class _Plain(dict[int, str]):
    def __missing__(self, code: int) -> str:
        letter = chr(code)
        return "" if unicodedata.category(letter) in ("Cf", "Mn") else _LOOKALIKES.get(letter, letter)


def scan(text: str) -> list[str]:
    """The kinds of threat in a text. It blocks for up to a second in each few MB."""
    found = ["invisible text"] if not text.isascii() and _TAGS.search(text) else []
    plain = "".join(_folded(text[at : at + _STEP]) for at in range(0, len(text), _STEP))
    if "\\" in plain:  # in JSON, a line break is an escape, whose letter would join the next word
        plain = plain.replace("\\n", "\n").replace("\\t", " ").replace("\\r", "")
    # A single line break may fall anywhere in a sentence.
    plain = "\n".join(map(_spaced, plain.replace("\r", "").split("\n\n")))
    possible = {name for name, cues in _CUES.items() for cue in cues if cue in plain}
    return found + [name for name in _PATTERNS if name in possible and _occurs(_PATTERNS[name], plain)]


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKD", text).casefold().translate(_Plain())


def _spaced(text: str) -> str:
    """With one space between words."""
    parts, start = [], 0
    while start < len(text):
        space = _SPACE.search(text, start + _STEP)
        end = space.start() if space else len(text)
        parts.append(" ".join(text[start:end].split()))
        start = end
    return " ".join(filter(None, parts))


def _occurs(pattern: str, text: str) -> bool:
    for start in range(0, len(text), _STEP):
        end = start + _STEP + _LONGEST_MATCH
        # The end of a step is no end of a word. What lies there is in the next step too.
        if (match := re.compile(pattern).search(text, start, end)) and match.end() < end:
            return True
    return False


def scan_definition(*parts: object) -> list[str]:
    """The same for a tool's description and schema, which the model reads whole and unfenced."""
    pending = list(parts)
    texts: dict[str, None] = {}
    for value in pending:
        if isinstance(value, str):
            texts[value] = None
        elif isinstance(value, dict):
            pending += value
            pending += value.values()
        elif isinstance(value, list):
            pending += value
    return scan("\n\n".join(texts))


def refuse_threats(text: str, what: str) -> None:
    """For text that would last, such as a memory or a skill."""
    if found := scan(text):
        raise ToolError(
            f"{what} is refused by the threat scan ({', '.join(found)}). The user can add it by hand."
        )
