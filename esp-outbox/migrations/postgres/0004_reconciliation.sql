-- The latest state of each subject of a stream, kept so that it can be read in order of subject.
-- A row with no digest is a subject that was removed.
CREATE TABLE esp_states (
    name       text COLLATE "C" NOT NULL,
    subject    text COLLATE "C" NOT NULL,
    digest     bytea,
    sequence   bigint,
    changed_at timestamptz,
    PRIMARY KEY (name, subject)
);

INSERT INTO esp_migrations (version) VALUES (4);
