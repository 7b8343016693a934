CREATE TABLE esp_states (
    name       TEXT NOT NULL,
    subject    TEXT NOT NULL,
    digest     BLOB,
    sequence   INTEGER,
    changed_at INTEGER,
    PRIMARY KEY (name, subject)
) STRICT, WITHOUT ROWID;

INSERT INTO esp_migrations (version) VALUES (4);
