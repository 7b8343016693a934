-- What a proposer has proposed, and what it has heard of each since.
CREATE TABLE esp_proposals (
    id           text COLLATE "C" PRIMARY KEY,
    source       text NOT NULL,
    action       text COLLATE "C" NOT NULL,
    actor        text COLLATE "C" NOT NULL,
    -- For whom the actor acts, or empty.
    person       text NOT NULL,
    business_key text NOT NULL,
    -- Stands for the four above, until another proposal replaces this one.
    request      text COLLATE "C" UNIQUE,
    -- The action, as JSON.
    data         text NOT NULL,
    state        text NOT NULL,
    execution    text,
    denial       text,
    detail       text NOT NULL DEFAULT '',
    proposed_at  timestamptz NOT NULL,
    updated_at   timestamptz NOT NULL,
    ended_at     timestamptz
);
CREATE INDEX esp_proposals_open ON esp_proposals (action, actor) WHERE ended_at IS NULL;
CREATE INDEX esp_proposals_ended ON esp_proposals (action, ended_at) WHERE ended_at IS NOT NULL;

INSERT INTO esp_migrations (version) VALUES (10);
