-- The `espepoch` in which `sequence` counts. The tables are in the order in which a consumer locks them.
ALTER TABLE esp_sequences ADD COLUMN sequence_epoch INTEGER NOT NULL DEFAULT 0;
ALTER TABLE esp_dead_letters ADD COLUMN sequence_epoch INTEGER NOT NULL DEFAULT 0;
ALTER TABLE esp_states ADD COLUMN sequence_epoch INTEGER NOT NULL DEFAULT 0;

-- SQLite cannot add a primary key in place. A rename would check the application's views too.
CREATE TABLE esp_archive_links_before AS SELECT * FROM esp_archive_links;
DROP TABLE esp_archive_links;
CREATE TABLE esp_archive_links (
    entry    INTEGER NOT NULL,
    relation TEXT NOT NULL,
    source   TEXT NOT NULL,
    event_id TEXT NOT NULL,
    PRIMARY KEY (entry, relation, source, event_id)
) STRICT, WITHOUT ROWID;
INSERT INTO esp_archive_links SELECT * FROM esp_archive_links_before;
DROP TABLE esp_archive_links_before;
CREATE INDEX esp_archive_links_to ON esp_archive_links (event_id, entry);

INSERT INTO esp_migrations (version) VALUES (6);
