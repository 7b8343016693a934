-- A key store's tables. They belong in a database of their own, with backups of its own.
CREATE TABLE esp_key_store (version bigint PRIMARY KEY);

-- A row with no `wrapped` is a tombstone. No row is ever deleted.
CREATE TABLE esp_keys (
    id      text COLLATE "C" PRIMARY KEY,
    person  text COLLATE "C" NOT NULL UNIQUE,
    master  text,
    wrapped bytea
);

-- `number` comes from the clock, which does not go back with the database.
CREATE TABLE esp_key_erasures (
    number    bigint PRIMARY KEY,
    person    text COLLATE "C" NOT NULL,
    scope     text NOT NULL,
    actor     text NOT NULL,
    reason    text NOT NULL,
    erased_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX esp_key_erasures_person ON esp_key_erasures (person);

CREATE TABLE esp_key_holds (
    id             bigint PRIMARY KEY,
    person         text COLLATE "C" NOT NULL,
    actor          text NOT NULL,
    reason         text NOT NULL,
    placed_at      timestamptz NOT NULL DEFAULT clock_timestamp(),
    released_by    text,
    release_reason text,
    released_at    timestamptz
);
CREATE INDEX esp_key_holds_person ON esp_key_holds (person);

INSERT INTO esp_key_store (version) VALUES (1);
