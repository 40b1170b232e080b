"""The limits that a turn began under, for the plugins that enforce them. It registers nothing."""
