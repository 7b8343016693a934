-- One row. Writers hold a share of it, so none commits after it was taken off the list.
CREATE TABLE control (writers text[] NOT NULL, epoch integer NOT NULL);
INSERT INTO control VALUES ('{released,current}', 0);

-- `version` counts an account's events. `version_before` is what it was when a phase began.
CREATE TABLE accounts (
    id             bigint PRIMARY KEY,
    version        bigint NOT NULL DEFAULT 0,
    version_before bigint NOT NULL DEFAULT 0
);
INSERT INTO accounts (id) SELECT generate_series(0, 63);

-- No unique constraint, so a second effect shows as a second row.
CREATE TABLE applied (
    place      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    consumer   text NOT NULL,
    account    bigint NOT NULL,
    number     bigint NOT NULL,
    written_by text NOT NULL,
    applied_by text NOT NULL
);

CREATE VIEW misapplied AS
SELECT consumer, id AS account, version, numbers
FROM accounts, unnest(ARRAY['plain', 'sequenced']) consumers (consumer), LATERAL (
    SELECT array_agg(number ORDER BY place) AS numbers FROM applied
    WHERE applied.consumer = consumers.consumer AND account = id
) found
WHERE numbers IS DISTINCT FROM ARRAY(SELECT generate_series(1, version));
