"""Reasoning that a server leaves in the text, between `<think>` tags at its start."""

from typing import Literal

from minimal_agent.llm import StreamChunk

OPEN, CLOSE = "<think>", "</think>"


class ThinkTags:
    """Moves it to the `reasoning` of one reply's chunks. A tag anywhere else, or never closed, is text."""

    def __init__(self) -> None:
        self._place: Literal["start", "unsure", "inside", "after", "answer"] = "start"
        self._held: list[str] = []
        """Text that is not yet known to be the one or the other."""
        self._tail = ""
        """The last characters within the tags, which may be the start of the closing one."""

    def read(self, chunk: StreamChunk) -> StreamChunk:
        if self._place == "answer":
            return chunk
        if self._place == "start" and chunk.reasoning:  # this server tells them apart itself
            reasoning, text = "", self._release() + chunk.text
        else:
            reasoning, text = self._split(chunk.text)
        if chunk.finish_reason and self._place != "answer":
            if self._place == "inside" or (self._place == "unsure" and chunk.finish_reason == "length"):
                reasoning += self._release().lstrip().removeprefix(OPEN)
            else:
                text += self._release()
        if text == chunk.text and not reasoning:
            return chunk
        return chunk.model_copy(update={"text": text, "reasoning": chunk.reasoning + reasoning})

    def rest(self) -> StreamChunk | None:
        """What is still held, when a stream ends with no finish reason."""
        chunk = self.read(StreamChunk(finish_reason="stop"))
        return (
            StreamChunk(text=chunk.text, reasoning=chunk.reasoning) if chunk.text or chunk.reasoning else None
        )

    def _release(self) -> str:
        self._place = "answer"
        return "".join(self._held) + self._tail

    def _split(self, text: str) -> tuple[str, str]:
        """The reasoning and the answer that this text adds."""
        reasoning = ""
        if self._place == "start":
            self._held.append(text)
            start = "".join(self._held).lstrip() if text.strip() or "\n" in text else ""
            if OPEN.startswith(start):
                return "", ""
            if not start.startswith(OPEN):
                return "", self._release()
            text = start.removeprefix(OPEN)
            # A model that reasons starts a new line. Without one, this may be a sentence about the tag.
            if text.startswith("\n"):
                self._place, self._held, text = "inside", [], text[1:]
            else:
                self._place, self._held = "unsure", ["".join(self._held).removesuffix(text)]
        if self._place != "after":
            reasoning, closed, text = (self._tail + text).partition(CLOSE)
            if not closed:
                reasoning, self._tail = reasoning[: 1 - len(CLOSE)], reasoning[1 - len(CLOSE) :]
                if self._place == "inside":
                    return reasoning, ""
                self._held.append(reasoning)
                return "", ""
            reasoning = ("".join(self._held[1:]) + reasoning).rstrip()
            self._place, self._held, self._tail = "after", [], ""
        if text := text.lstrip():
            self._place = "answer"
        return reasoning, text
