CREATE TABLE IF NOT EXISTS orders (
    id          uuid PRIMARY KEY,
    customer_id uuid NOT NULL,
    cents       bigint NOT NULL CHECK (cents > 0)
);
