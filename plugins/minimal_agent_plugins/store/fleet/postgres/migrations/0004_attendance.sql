-- When the worker last showed that it is at the turn. Temporal cannot tell after an outage of its own.
ALTER TABLE live ADD COLUMN seen timestamptz NOT NULL DEFAULT '-infinity';

-- Tells a session that was deleted from one that is in another database.
CREATE TABLE identity (id text PRIMARY KEY);
INSERT INTO identity VALUES (gen_random_uuid()::text);
