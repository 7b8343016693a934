-- Nothing here makes order_id unique: the consumer's inbox is what keeps an order to one invoice.
CREATE TABLE IF NOT EXISTS invoices (
    number      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    order_id    uuid NOT NULL,
    customer_id uuid NOT NULL,
    cents       bigint NOT NULL
);
