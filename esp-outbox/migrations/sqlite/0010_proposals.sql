-- What a proposer has proposed, and what it has heard of each since.
CREATE TABLE esp_proposals (
    id           TEXT PRIMARY KEY,
    source       TEXT NOT NULL,
    action       TEXT NOT NULL,
    actor        TEXT NOT NULL,
    -- For whom the actor acts, or empty.
    person       TEXT NOT NULL,
    business_key TEXT NOT NULL,
    -- Stands for the four above, until another proposal replaces this one.
    request      TEXT UNIQUE,
    -- The action, as JSON.
    data         TEXT NOT NULL,
    state        TEXT NOT NULL,
    execution    TEXT,
    denial       TEXT,
    detail       TEXT NOT NULL DEFAULT '',
    proposed_at  INTEGER NOT NULL,
    updated_at   INTEGER NOT NULL,
    ended_at     INTEGER
) STRICT;
CREATE INDEX esp_proposals_open ON esp_proposals (action, actor) WHERE ended_at IS NULL;
CREATE INDEX esp_proposals_ended ON esp_proposals (action, ended_at) WHERE ended_at IS NOT NULL;

INSERT INTO esp_migrations (version) VALUES (10);
