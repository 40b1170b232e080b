"""The root command, and the flags, printing and slash commands that commands and chats share."""
