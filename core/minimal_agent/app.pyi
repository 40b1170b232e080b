from minimal_agent_plugins.server.app import App as App
