"""A chat that is stored only in the app's own table. Run it with a message, and then with another."""

import sqlite3
import sys

from minimal_agent import Agent, SessionManager

agent = Agent("openai:gpt-6-luna", session_manager=SessionManager.in_memory())
with sqlite3.connect("chat.db") as db:
    db.execute("CREATE TABLE IF NOT EXISTS chats (id PRIMARY KEY, messages)")
    row = db.execute("SELECT messages FROM chats WHERE id = 1").fetchone()
    result = agent.ask_sync(sys.argv[1], history=row[0] if row else None)
    db.execute("REPLACE INTO chats VALUES (1, ?)", [result.messages_json])
print(result.text)
