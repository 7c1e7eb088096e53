-- Times are microseconds since 1970. An id is such a time, shifted left over a tag of 11 bits.

CREATE TABLE pinwall_format (version INTEGER NOT NULL);
INSERT INTO pinwall_format VALUES (3);

CREATE TABLE calls (
    id INTEGER PRIMARY KEY,
    -- What a repeat looks up: a hash of the principal and the key, round or arguments.
    slot BLOB,
    state TEXT NOT NULL,
    -- While running, the end of the lease. Afterwards, when repeats may run again.
    held_until INTEGER NOT NULL,
    -- For how long an outcome that no caller has collected holds the slot.
    hold INTEGER NOT NULL,
    keyed INTEGER NOT NULL,
    collected INTEGER NOT NULL DEFAULT 0,
    answer_position INTEGER,
    approval INTEGER,
    caller TEXT NOT NULL,
    subject TEXT,
    tenant TEXT,
    item TEXT NOT NULL,
    version TEXT NOT NULL,
    pin BLOB NOT NULL,
    args_hash BLOB NOT NULL,
    -- As args_hash, but without the argument that carries the key.
    action BLOB NOT NULL,
    idempotency_key TEXT,
    -- What was sent, for whoever must resolve the call. It is dropped once the outcome is known.
    arguments BLOB
);
CREATE UNIQUE INDEX calls_by_slot ON calls (slot) WHERE slot IS NOT NULL;
CREATE INDEX calls_open ON calls (id) WHERE state = 'running' OR state = 'unknown';

CREATE TABLE answers (
    -- The bytes stored before this body and in it, so that the quota needs no running total.
    end_position INTEGER PRIMARY KEY,
    call_id INTEGER NOT NULL,
    body BLOB NOT NULL
);

CREATE TABLE approvals (
    id INTEGER PRIMARY KEY,
    principal BLOB NOT NULL,
    -- A hash of the item, its pin and the exact arguments but for the key.
    request BLOB NOT NULL,
    state TEXT NOT NULL,
    expires INTEGER NOT NULL,
    ttl INTEGER NOT NULL,
    decided_by TEXT,
    reason TEXT,
    caller TEXT NOT NULL,
    subject TEXT,
    tenant TEXT,
    item TEXT NOT NULL,
    version TEXT NOT NULL,
    pin BLOB NOT NULL,
    args_hash BLOB NOT NULL,
    action BLOB NOT NULL,
    arguments BLOB NOT NULL
);
CREATE INDEX approvals_by_request ON approvals (principal, request);
CREATE INDEX approvals_pending ON approvals (principal, expires) WHERE state = 'pending';

CREATE TABLE suspensions (
    pattern TEXT PRIMARY KEY,
    suspended_by TEXT NOT NULL,
    reason TEXT,
    since INTEGER NOT NULL
);

CREATE TABLE outbox (
    id INTEGER PRIMARY KEY,
    holder INTEGER NOT NULL,
    held_until INTEGER NOT NULL,
    record BLOB NOT NULL
);

CREATE TABLE audit_lines (
    chain TEXT NOT NULL,
    seq INTEGER NOT NULL,
    line BLOB NOT NULL,
    PRIMARY KEY (chain, seq)
);

CREATE TABLE usage_counts (
    item TEXT NOT NULL,
    caller TEXT NOT NULL,
    version TEXT NOT NULL,
    calls INTEGER NOT NULL,
    last_call INTEGER NOT NULL,
    PRIMARY KEY (item, caller, version)
);

CREATE TABLE secrets (name TEXT PRIMARY KEY, secret BLOB NOT NULL);

CREATE TABLE credentials (
    -- A hash of the upstream, its authorization server and whose account it is.
    slot BLOB PRIMARY KEY,
    -- Encrypted under a key that is not in the store. Null until the first token arrives.
    sealed BLOB,
    revision INTEGER NOT NULL,
    -- Until then, one process has the sole right to renew it.
    claimed_until INTEGER NOT NULL
);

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
