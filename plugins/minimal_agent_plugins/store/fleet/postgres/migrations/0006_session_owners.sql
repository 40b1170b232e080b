-- So that one owner's sessions are listed without reading everyone's. `owner` is a hash.
-- A session's own record decides whose it is, so a row too many does no harm.
CREATE TABLE session_owners (
    owner text NOT NULL,
    session bigint NOT NULL REFERENCES sessions ON DELETE CASCADE,
    PRIMARY KEY (owner, session)
);
CREATE INDEX ON session_owners (session);
