"""A tool shows the model a picture. Run it with the path of an image file."""

import sys

from minimal_agent import Agent, ImagePart


def look() -> ImagePart:
    """The latest picture from the door's camera."""
    return ImagePart.from_path(sys.argv[1])


print(Agent("openai:gpt-6-luna", [look]).ask_sync("Who is at the door?").text)
