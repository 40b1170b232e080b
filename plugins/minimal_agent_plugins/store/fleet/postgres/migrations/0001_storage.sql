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

-- Appends each at its offset or, with none, replaces. False if fenced: the lock orders it against a new epoch.
CREATE FUNCTION write_chunks(
    of_session bigint, in_epoch bigint, names text[], offsets bigint[], contents bytea[], again boolean
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    stream text;
    at bigint;
    bytes bytea;
BEGIN
    PERFORM FROM sessions WHERE key = of_session AND epoch = in_epoch AND holder IS NOT NULL FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    FOR stream, at, bytes IN SELECT * FROM unnest(names, offsets, contents) LOOP
        IF at IS NULL THEN
            DELETE FROM chunks WHERE session = of_session AND name = stream AND start > 0;
        ELSIF stream_size(of_session, stream) <> at THEN
            CONTINUE WHEN again AND EXISTS (
                SELECT FROM chunks WHERE session = of_session AND name = stream AND start = at AND data = bytes
            );
            RAISE 'the stream % does not end at %', stream, at;
        END IF;
        INSERT INTO chunks VALUES (of_session, stream, coalesce(at, 0), bytes)
        ON CONFLICT (session, name, start) DO UPDATE SET data = excluded.data;
    END LOOP;
    RETURN true;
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
CREATE INDEX ON ledger_holds USING gin (accounts) WITH (fastupdate = off);

CREATE FUNCTION reserve(hold json, caps json) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    wanted ledger_holds := json_populate_record(NULL::ledger_holds, hold);
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('ledger'), lock) FROM (
        SELECT DISTINCT hashtext(cap ->> 'account') AS lock FROM json_array_elements(caps) cap ORDER BY 1
    ) locks;
    IF EXISTS (SELECT FROM ledger_holds WHERE id = wanted.id) THEN
        RETURN true;
    END IF;
    -- One statement, so that a hold and the spend that replaces it are never both missed.
    PERFORM FROM json_to_recordset(caps) AS cap(account text, unit text, most float8) WHERE cap.most < (
        SELECT sum(CASE cap.unit WHEN 'usd' THEN usd ELSE tokens END) FROM (
            SELECT usd, tokens FROM ledger_totals WHERE account = cap.account
            UNION ALL
            SELECT usd, prompt_tokens + completion_tokens FROM ledger_holds WHERE accounts @> ARRAY[cap.account]
            UNION ALL
            SELECT wanted.usd, wanted.prompt_tokens + wanted.completion_tokens
        ) used
    );
    IF FOUND THEN
        RETURN false;
    END IF;
    wanted.since := now();
    INSERT INTO ledger_holds SELECT wanted.* ON CONFLICT DO NOTHING;
    RETURN true;
END $$;

-- The last day's requests that must not count twice when they are retried.
CREATE TABLE requests_done (token bigint PRIMARY KEY, at timestamptz NOT NULL DEFAULT now());
CREATE INDEX ON requests_done (at);

CREATE FUNCTION first_time(request bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM requests_done WHERE token = ANY(array(
        SELECT token FROM requests_done WHERE at < now() - interval '1 day'
        ORDER BY at LIMIT 4 FOR UPDATE SKIP LOCKED
    ));
    INSERT INTO requests_done VALUES (request) ON CONFLICT DO NOTHING;
    RETURN FOUND;
END $$;

CREATE TABLE ledger_calls (token bigint PRIMARY KEY, model text NOT NULL, at timestamptz NOT NULL);
CREATE INDEX ON ledger_calls (model, at);

-- Counts a call and returns 0, or returns the seconds until there is room for one.
CREATE FUNCTION admit(request bigint, of_model text, per_minute bigint) RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE
    moment timestamptz;
    oldest timestamptz;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('ledger_calls'), hashtext(of_model));
    moment := clock_timestamp();
    DELETE FROM ledger_calls WHERE model = of_model AND at <= moment - interval '1 minute';
    UPDATE ledger_calls SET at = moment WHERE model = of_model AND at > moment;  -- the clock was set back
    SELECT at INTO oldest FROM ledger_calls WHERE model = of_model AND token <> request
    ORDER BY at DESC LIMIT 1 OFFSET per_minute - 1;
    IF FOUND THEN
        RETURN extract(epoch FROM oldest + interval '1 minute' - moment);
    END IF;
    INSERT INTO ledger_calls VALUES (request, of_model, moment) ON CONFLICT DO NOTHING;
    RETURN 0;
END $$;

-- `agent` is empty for the shared ones.
CREATE TABLE memories (
    workspace text, agent text, name text, body bytea NOT NULL,
    PRIMARY KEY (workspace, agent, name)
);

-- What was replaced or forgotten, so that a person can get it back.
CREATE TABLE forgotten_memories (LIKE memories, at timestamptz NOT NULL DEFAULT now());

-- `body` is JSON with everything but ASCII escaped.
CREATE TABLE grants (id text PRIMARY KEY, body text NOT NULL, saved timestamptz NOT NULL DEFAULT clock_timestamp());
