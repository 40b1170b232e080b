-- `owner` is an owner's key, and empty for the shared space.
ALTER TABLE memories ADD COLUMN owner text NOT NULL DEFAULT '',
    DROP CONSTRAINT memories_pkey, ADD PRIMARY KEY (owner, workspace, agent, name);
ALTER TABLE forgotten_memories ADD COLUMN owner text NOT NULL DEFAULT '';
