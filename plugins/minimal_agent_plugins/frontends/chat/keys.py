"""What each key does."""

from typing import TYPE_CHECKING

from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.key_binding import KeyBindings

from minimal_agent.session import Question

from .editor import command_name

if TYPE_CHECKING:
    from .chat import Chat


class Keys:
    def __init__(self, chat: "Chat") -> None:
        self._chat = chat
        self._view = chat.view
        self._editor = chat.editor

    def bind(self, keys: KeyBindings) -> None:
        chat, view, buffer = self._chat, self._view, self._editor.buffer
        keys.add("enter", filter=~is_searching)(lambda _: self._submit())
        keys.add("escape", "enter")(lambda _: buffer.insert_text("\n"))
        keys.add("c-j")(lambda _: buffer.insert_text("\n"))
        keys.add("c-c", filter=~is_searching)(lambda _: self._interrupt())
        keys.add("<sigint>")(lambda _: self._interrupt())
        keys.add("c-d", filter=Condition(lambda: not buffer.text))(lambda _: chat.leave())
        keys.add("c-z")(lambda _: view.app.suspend_to_background())
        keys.add("escape", "up")(lambda _: chat.take_back())

    def _submit(self) -> None:
        text, question = self._editor.buffer.text.strip(), self._view.answering
        if question and command_name(text) not in self._editor.completions.commands:
            self._answer(question, text)
        elif text:
            self._editor.buffer.reset(append_to_history=True)
            self._chat.send(text)

    def _answer(self, question: Question, text: str) -> None:
        answer = question.match(text) if text else None
        if text and answer is None:
            self._view.say("Answer with one of the choices or its number.", "yellow")
            return
        self._editor.buffer.reset()
        self._view.show_answer(answer)
        self._view.spawn(self._view.live.answer(question.id, answer))

    def _interrupt(self) -> None:
        view, editor, live = self._view, self._editor, self._view.live
        if live.busy or live.session.running:
            view.spawn(live.cancel())
        elif view.asking:
            view.spawn(live.answer(view.asking.question.id, None))
        elif editor.buffer.text or editor.attached:
            editor.buffer.reset(append_to_history=True)
            editor.attached = []
        else:
            view.say("Nothing is running. Ctrl-D leaves.", "dim", "  ")
