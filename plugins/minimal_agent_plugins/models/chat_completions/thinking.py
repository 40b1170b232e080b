"""Reasoning that a server leaves in the text, between `<think>` tags at its start."""

from minimal_agent.llm import StreamChunk

OPEN, CLOSE = "<think>", "</think>"


class ThinkTags:
    """Moves it to the `reasoning` of one reply's chunks. A tag anywhere else is text."""

    def __init__(self) -> None:
        self._place = "start"
        """Then "inside" the tags or "unsure" of that, "after" them, and in the "answer"."""
        self._held: list[str] = []
        """Text that is not yet known to be the one or the other."""
        self._tail = ""
        """The latest characters, which may be the start of a tag."""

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
        if self._place == "answer":
            return None
        chunk = self.read(StreamChunk(finish_reason="stop"))
        return (
            StreamChunk(text=chunk.text, reasoning=chunk.reasoning) if chunk.text or chunk.reasoning else None
        )

    def _release(self) -> str:
        self._place = "answer"
        return "".join(self._held) + self._tail

    def _split(self, text: str) -> tuple[str, str]:
        """The reasoning and the answer that this text adds."""
        if self._place == "start":
            return self._begin(text)
        reasoning = ""
        if self._place != "after":
            reasoning, closed, text = (self._tail + text).partition(CLOSE)
            if not closed:
                reasoning, self._tail = reasoning[: 1 - len(CLOSE)], reasoning[1 - len(CLOSE) :]
                if self._place == "inside":
                    return reasoning, ""
                self._held.append(reasoning)
                return "", ""
            reasoning = ("".join(self._held).lstrip().removeprefix(OPEN) + reasoning).rstrip()
            self._place, self._held, self._tail = "after", [], ""
        if text := text.lstrip():
            self._place = "answer"
        return reasoning, text

    def _begin(self, text: str) -> tuple[str, str]:
        text = self._tail + text
        self._tail = text.lstrip()
        self._held.append(text.removesuffix(self._tail))
        if OPEN.startswith(self._tail):
            return "", ""
        if not self._tail.startswith(OPEN):
            return "", self._release()
        text, self._tail = self._tail.removeprefix(OPEN), ""
        if text[0] == "\n" or text[0].isalnum():
            self._place, self._held = "inside", []
        else:  # it may begin a sentence about the tag
            self._place = "unsure"
            self._held.append(OPEN)
        return self._split(text.removeprefix("\n"))
