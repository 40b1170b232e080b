-- One row for each session that has had mail.
CREATE TABLE live (
    session bigint PRIMARY KEY REFERENCES sessions (key) ON DELETE CASCADE,
    needs bytea NOT NULL,  -- the agent and plugins of the front end that last wrote
    attempt timestamptz NOT NULL DEFAULT '-infinity',  -- only the latest attempt may publish
    worker bigint,
    running boolean NOT NULL DEFAULT false,  -- a worker has it, or died with it
    busy boolean NOT NULL DEFAULT false,
    asked text[] NOT NULL DEFAULT '{}',
    status bytea,
    seq bigint NOT NULL DEFAULT 0,
    draft_from bigint NOT NULL DEFAULT 1,  -- the first frame of the reply that is being written
    refusal bytea,
    refusals bigint NOT NULL DEFAULT 0
);
CREATE INDEX live_busy ON live (session) WHERE busy;

-- Input that was acknowledged, and is not in the journal yet.
CREATE TABLE mail (
    session bigint NOT NULL REFERENCES sessions (key) ON DELETE CASCADE,
    id text NOT NULL,
    number bigint GENERATED ALWAYS AS IDENTITY,
    body bytea NOT NULL,
    wakes boolean NOT NULL,
    sent timestamptz NOT NULL DEFAULT now(),
    announced boolean NOT NULL DEFAULT false,
    PRIMARY KEY (session, id)
);

-- Recent events, for streaming. A reader that misses some starts from the journal.
CREATE UNLOGGED TABLE frames (
    session bigint NOT NULL REFERENCES sessions (key) ON DELETE CASCADE,
    seq bigint NOT NULL,
    body bytea NOT NULL,
    sent timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (session, seq)
);
