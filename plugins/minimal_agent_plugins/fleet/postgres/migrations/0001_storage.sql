CREATE TABLE sessions (
    key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    collection text NOT NULL,
    id text NOT NULL,
    -- Grows with each lease, and every write names it. To displace a holder, add one and clear `holder`.
    epoch bigint NOT NULL DEFAULT 0,
    -- The process, which keeps the advisory lock of this number while it lives.
    holder bigint,
    -- Of the last request that created or leased it, so that a retry knows its own work.
    token bigint,
    leased timestamptz,
    UNIQUE (collection, id)
);

-- A stream is its chunks in order. A document is one chunk.
CREATE TABLE chunks (
    session bigint NOT NULL REFERENCES sessions ON DELETE CASCADE,
    name text COLLATE "C" NOT NULL,
    start bigint NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (session, name, start)
);
CREATE INDEX chunks_names ON chunks (session, name) WHERE start = 0;

CREATE FUNCTION is_present(process bigint) RETURNS boolean LANGUAGE sql AS $$
    SELECT NOT pg_try_advisory_xact_lock_shared(process)
$$;

-- A restart drops every lock, so those who were there before it get `grace` seconds to come back.
CREATE FUNCTION is_live(process bigint, since timestamptz, grace float8) RETURNS boolean LANGUAGE sql AS $$
    SELECT process IS NOT NULL AND (is_present(process) OR coalesce(
        since < pg_postmaster_start_time() AND now() < pg_postmaster_start_time() + grace * interval '1 second',
        false
    ))
$$;

CREATE FUNCTION stream_size(of_session bigint, stream text) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce((
        SELECT start + length(data) FROM chunks
        WHERE session = of_session AND name = stream ORDER BY start DESC LIMIT 1
    ), 0);
END $$;

-- Appends at an offset or, with none, replaces. The lock orders it against a change of epoch.
CREATE FUNCTION write_chunk(of_session bigint, in_epoch bigint, stream text, at bigint, bytes bytea, again boolean)
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM sessions WHERE key = of_session AND epoch = in_epoch AND holder IS NOT NULL FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN 'fenced';
    ELSIF at IS NULL THEN
        DELETE FROM chunks WHERE session = of_session AND name = stream AND start > 0;
    ELSIF stream_size(of_session, stream) <> at THEN
        PERFORM FROM chunks WHERE again AND session = of_session AND name = stream AND start = at AND data = bytes;
        RETURN CASE WHEN FOUND THEN 'written' ELSE 'moved' END;
    END IF;
    INSERT INTO chunks VALUES (of_session, stream, coalesce(at, 0), bytes)
    ON CONFLICT (session, name, start) DO UPDATE SET data = excluded.data;
    RETURN 'written';
END $$;

CREATE TABLE ledger_totals (account text PRIMARY KEY, usd float8 NOT NULL, tokens bigint NOT NULL);

CREATE TABLE ledger_spend (
    day date, agent text COLLATE "C", model text COLLATE "C",
    calls bigint, prompt_tokens bigint, cached_tokens bigint, completion_tokens bigint,
    usd float8, unpriced_calls bigint,
    PRIMARY KEY (day, agent, model)
);

CREATE TABLE ledger_holds (
    id text PRIMARY KEY,
    holder bigint NOT NULL,
    since timestamptz NOT NULL DEFAULT now(),
    accounts text[] NOT NULL,
    LIKE ledger_spend
);

-- The last batches recorded, so that none counts twice.
CREATE TABLE ledger_batches (token bigint PRIMARY KEY, at timestamptz NOT NULL DEFAULT now());
CREATE INDEX ON ledger_batches (at);

CREATE TABLE ledger_calls (token bigint PRIMARY KEY, model text NOT NULL, at timestamptz NOT NULL);
CREATE INDEX ON ledger_calls (model, at);

-- `agent` is empty for the shared ones.
CREATE TABLE memories (
    workspace text, agent text, name text, body bytea NOT NULL, token bigint NOT NULL,
    PRIMARY KEY (workspace, agent, name)
);

-- What was replaced or forgotten, so that a person can get it back.
CREATE TABLE forgotten_memories (LIKE memories, at timestamptz NOT NULL DEFAULT now());
CREATE INDEX ON forgotten_memories (token);

-- `body` is JSON with everything but ASCII escaped.
CREATE TABLE grants (id text PRIMARY KEY, body text NOT NULL, saved timestamptz NOT NULL DEFAULT clock_timestamp());
