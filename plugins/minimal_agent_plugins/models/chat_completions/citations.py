"""The sources that a reply cites: reading them, and naming them to a model that cannot take its blocks."""

from typing import Any

from minimal_agent.llm import Citation, Message

from .wire import as_count, as_list, as_object, as_text


def annotated(annotation: dict[str, Any], offset: int = 0) -> Citation | None:
    """From OpenAI's annotations in either format. `offset` is where their part of the text begins."""
    found = as_object(annotation.get("url_citation")) or annotation
    url = as_text(found.get("url"))
    title = as_text(found.get("title") or found.get("filename") or found.get("file_id"))
    if not (url or title):
        return None
    start, end = as_count(found.get("start_index")) or 0, as_count(found.get("end_index"))
    return Citation(
        url=url or None,
        title=title or None,
        start=offset + start if end else None,
        end=offset + end if end else None,
    )


def chat_citations(body: dict[str, Any], delta: dict[str, Any]) -> list[Citation] | None:
    """OpenAI's and OpenRouter's annotations, and the search results of Groq and Perplexity."""
    found = [*as_list(delta.get("annotations")), *as_list(body.get("search_results"))]
    if "search_results" not in body:  # Perplexity's older replies have only the addresses
        urls = body.get("citations")
        found += [{"url": url} for url in urls if isinstance(url, str)] if isinstance(urls, list) else []
    for run in as_list(delta.get("executed_tools")):
        found += as_list(as_object(run.get("search_results")).get("results"))
    return [cited for each in found if (cited := annotated(each))] or None


def with_sources(message: Message) -> str:
    """Its text, and then the sources that the text does not name itself."""
    text = message.text
    if not message.citations:
        return text
    urls = dict.fromkeys(each.url for each in message.citations if each.url and each.url not in text)
    return "\n- ".join([f"{text}\n\nSources:", *urls]) if urls else text
