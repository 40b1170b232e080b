-- What was delivered, and the places that a webhook's rate has given out. Times are the caller's.
CREATE TABLE trigger_claims (
    trigger text NOT NULL,
    occurrence text NOT NULL,
    until double precision NOT NULL,
    PRIMARY KEY (trigger, occurrence)
);
CREATE INDEX trigger_claims_until ON trigger_claims (trigger, until);

CREATE TABLE trigger_sessions (
    folder text NOT NULL,
    trigger text NOT NULL,
    session text NOT NULL,
    PRIMARY KEY (folder, trigger)
);
