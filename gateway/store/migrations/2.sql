CREATE TABLE credentials (
    -- A hash of the upstream, its authorization server and whose account it is.
    slot BLOB PRIMARY KEY,
    -- Encrypted under a key that is not in the store. Null until the first token arrives.
    sealed BLOB,
    revision INTEGER NOT NULL,
    -- Until then, one process has the sole right to renew it.
    claimed_until INTEGER NOT NULL
);
