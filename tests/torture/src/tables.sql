-- Only `accounts` has a unique constraint: elsewhere a repeat must leave a row for the checks.
CREATE TABLE accounts (account int PRIMARY KEY, turn bigint NOT NULL);
CREATE TABLE writes (number bigint NOT NULL, account int NOT NULL, turn bigint NOT NULL);
CREATE TABLE effects (id bigserial, number bigint NOT NULL, account int NOT NULL);
CREATE TABLE admitted (number bigint NOT NULL, key text NOT NULL);
CREATE TABLE credits (key text NOT NULL, ruling text NOT NULL);
CREATE TABLE timers (number bigint NOT NULL, is_cancelled boolean NOT NULL);
CREATE TABLE mended (number bigint NOT NULL);
-- The operator looks up fees.
CREATE INDEX fee_effects ON effects (number) WHERE account >= 3000;
