-- The `espepoch` in which `sequence` counts. The tables are in the order in which a consumer locks them.
ALTER TABLE esp_sequences ADD COLUMN sequence_epoch bigint NOT NULL DEFAULT 0;
ALTER TABLE esp_dead_letters ADD COLUMN sequence_epoch bigint NOT NULL DEFAULT 0;
ALTER TABLE esp_states ADD COLUMN sequence_epoch bigint NOT NULL DEFAULT 0;

-- Under a publication of all tables, PostgreSQL refuses to delete from a table with no primary key.
-- For a large archive, the index may have been built beforehand, concurrently.
CREATE UNIQUE INDEX IF NOT EXISTS esp_archive_links_pkey ON esp_archive_links (entry, relation, source, event_id);
ALTER TABLE esp_archive_links ADD PRIMARY KEY USING INDEX esp_archive_links_pkey;
DROP INDEX esp_archive_links_from;

INSERT INTO esp_migrations (version) VALUES (6);
