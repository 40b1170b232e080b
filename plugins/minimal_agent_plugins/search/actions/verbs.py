"""Ranking by what a request wants done.

Large sets of tools come in families, such as create_issue, get_issue and delete_issue. These share
nearly all their words, so one family would fill a result, in no useful order.
"""

from collections import defaultdict
from collections.abc import Mapping

from minimal_agent_plugins.search.text import name_words

# What a tool loses, of a score whose best is 1. Chosen on the tuning queries of the tool search eval.
OTHER_KIND = 0.3
UNLIKELY_KIND = 0.2
EACH_BETTER_SIBLING = 0.05

_VERBS = {
    "read": "get list read fetch find search show view describe retrieve query look lookup see display",
    "create": "create add new insert post register generate",
    "update": "update edit change modify patch rename move replace adjust",
    "delete": "delete remove destroy drop erase purge cancel revoke terminate discard",
}
_KIND = {verb: kind for kind, verbs in _VERBS.items() for verb in verbs.split()}
_ASKING = frozenset({"what", "which", "who", "whose", "when", "where", "why", "how", "is", "are", "did"})
_OPENING = frozenset({"please", "can", "could", "would", "you", "i", "we", "want", "need", "to", "do"})


def families(scores: Mapping[str, float]) -> dict[str, list[str]]:
    """The names by family, with the best first in both."""
    found = defaultdict(list)
    for name in sorted(scores, key=scores.__getitem__, reverse=True):
        found[_parts(name)[1]].append(name)
    return found


def ranked(query: str, scores: Mapping[str, float]) -> list[str]:
    """The best names first. A tool with no sibling keeps its score."""
    final = dict(scores)
    words = _request(query)
    for family, names in families(scores).items():
        wanted, cost = _wanted(words, family)
        others = [name for name in names if _parts(name)[0] not in wanted]
        if len(others) < len(names):
            for name in others:
                final[name] -= cost
        for place, name in enumerate(sorted(names, key=final.__getitem__, reverse=True)):
            final[name] -= EACH_BETTER_SIBLING * place
    return sorted(final, key=final.__getitem__, reverse=True)


def _request(query: str) -> list[str]:
    words = name_words(query)
    if words[:2] in (["how", "to"], ["how", "do"], ["how", "can"]):
        words = words[1:]
    return [word for word in words if word not in _OPENING]


def _wanted(words: list[str], family: str) -> tuple[set[str], float]:
    """The kinds that the request's verb asks for, and what another kind loses."""
    nouns = family.split()
    verb = next((word for word in words if word.removesuffix("s") not in nouns), None)
    if verb is None:  # it only names the thing, as "github issues" does
        return set(), 0
    if verb in _ASKING:
        return {"read"}, OTHER_KIND
    if verb in _KIND:
        return {_KIND[verb]}, OTHER_KIND
    # English has few verbs for reading and deleting, and no end of them for making something happen.
    return {"create", "update"}, UNLIKELY_KIND


def _parts(name: str) -> tuple[str | None, str]:
    """The kind of a name's first verb, and the name without that verb, which its family shares."""
    words = name_words(name)
    for place, word in enumerate(words):
        if word in _KIND:
            rest = words[:place] + words[place + 1 :]
            return _KIND[word], " ".join(each.removesuffix("s") for each in rest)
    return None, name
