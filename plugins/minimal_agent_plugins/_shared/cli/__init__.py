"""Flags and slash commands that the commands and chats share."""
