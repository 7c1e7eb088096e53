-- The console's one-time links and sessions.
CREATE TABLE passes (
    -- A hash of the secret that the browser holds.
    secret_hash BLOB PRIMARY KEY,
    kind TEXT NOT NULL,
    holder TEXT NOT NULL,
    -- Who the holder is, as JSON.
    person BLOB NOT NULL,
    expires INTEGER NOT NULL
);

-- What was sent, for whoever must resolve the call. It is dropped once the outcome is known.
ALTER TABLE calls ADD COLUMN arguments BLOB;
