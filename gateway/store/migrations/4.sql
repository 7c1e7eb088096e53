-- When the call was settled or given up. Where it is null, its start stands in.
ALTER TABLE calls ADD COLUMN ended INTEGER;
-- An id, set while the result of a keyless call is on its way to a caller.
ALTER TABLE calls ADD COLUMN delivery INTEGER;
-- The identical call whose repeat token this one spent.
ALTER TABLE calls ADD COLUMN predecessor INTEGER;

-- Time alone no longer frees the slot of a call whose outcome no caller has heard.
UPDATE calls SET held_until = 9223372036854775807
WHERE state = 'unknown' OR (state = 'done' AND keyed = 0 AND collected = 0);

-- Answers get ids, which are all above the positions that they had. A call's `answer` is null until it is
-- settled, and names no answer of its own if none is kept.
ALTER TABLE answers RENAME COLUMN end_position TO id;
ALTER TABLE calls RENAME COLUMN answer_position TO answer;
-- These add up to what `answers` holds. Each writer counts in the row of its tag, so none waits for another.
CREATE TABLE answer_bytes (tag INTEGER PRIMARY KEY, bytes INTEGER NOT NULL);
INSERT INTO answer_bytes SELECT 0, coalesce(sum(length(body)), 0) FROM answers;

-- What approvers look up.
CREATE INDEX calls_by_action ON calls (action, id);
CREATE INDEX approvals_by_expiry ON approvals (expires) WHERE state = 'pending';
CREATE INDEX approvals_by_tenant ON approvals (tenant, id);

-- What one person, one tenant or everyone has spent of one budget: the sum of its charges.
CREATE TABLE spending (
    id BLOB PRIMARY KEY,
    -- An amount is a whole part and a fraction, in units of ten to the minus 18.
    whole INTEGER NOT NULL,
    fraction INTEGER NOT NULL,
    budget BLOB NOT NULL,
    spender TEXT,
    tenant TEXT
);
CREATE INDEX spending_by_budget ON spending (budget);
CREATE TABLE charges (
    call_id INTEGER NOT NULL,
    spending BLOB NOT NULL,
    -- When it leaves the budget's window. One that is given back leaves at once.
    expires INTEGER NOT NULL,
    whole INTEGER NOT NULL,
    fraction INTEGER NOT NULL,
    PRIMARY KEY (call_id, spending)
);
CREATE INDEX charges_by_spending ON charges (spending, expires);
CREATE INDEX charges_by_expiry ON charges (expires);

-- Keyless calls whose stored result goes when their `repeat_window` ends.
CREATE INDEX calls_answered ON calls (held_until) WHERE keyed = 0 AND collected = 1 AND answer > 0;

-- For a later input round, the entry of the call's first.
ALTER TABLE calls ADD COLUMN first_round INTEGER;
CREATE INDEX calls_rounds ON calls (first_round) WHERE first_round IS NOT NULL;
-- Set if the answer was an error or a question, so that losing it cannot turn it into a success.
ALTER TABLE calls ADD COLUMN has_failed INTEGER NOT NULL DEFAULT 0;

-- The resources that results have linked to, which their receivers may read for a while.
CREATE TABLE links (
    principal BLOB NOT NULL,
    uri_hash BLOB NOT NULL,
    -- The tool or prompt whose result held the link.
    item TEXT NOT NULL,
    expires INTEGER NOT NULL,
    PRIMARY KEY (principal, uri_hash)
);
CREATE INDEX links_by_age ON links (expires);
CREATE INDEX links_by_principal ON links (principal, expires);

-- The name of whoever asked, and the names of their groups, one a line.
ALTER TABLE calls ADD COLUMN person TEXT;
ALTER TABLE calls ADD COLUMN group_names TEXT;
ALTER TABLE approvals ADD COLUMN person TEXT;
ALTER TABLE approvals ADD COLUMN group_names TEXT;
-- All their names, one a line, and who vouches for their subject.
ALTER TABLE calls ADD COLUMN names TEXT;
ALTER TABLE calls ADD COLUMN issuer TEXT;
ALTER TABLE approvals ADD COLUMN names TEXT;
ALTER TABLE approvals ADD COLUMN issuer TEXT;
-- Set where `decided_by` is a subject.
ALTER TABLE approvals ADD COLUMN decided_by_name TEXT;

-- For a call that the data-flow rule holds: what is at issue, as JSON, encrypted like the arguments.
ALTER TABLE approvals ADD COLUMN flow BLOB;

-- One person's sign-in for one client of the broker.
CREATE TABLE broker_grants (
    id BLOB PRIMARY KEY,
    -- How many times its code or a refresh token has been spent.
    generation INTEGER NOT NULL,
    caller TEXT NOT NULL,
    issuer TEXT,
    tenant TEXT,
    subject TEXT,
    -- The person's name, in lower case.
    person TEXT,
    -- Encrypted: the provider's tokens, and what it last said.
    sealed TEXT,
    -- A replica is asking the provider until then.
    leased_until INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    revoked INTEGER,
    -- How many times it has been leased, which tells the present lease from one that ran out.
    leases INTEGER NOT NULL
);
CREATE INDEX broker_grants_by_subject ON broker_grants (subject);
CREATE INDEX broker_grants_by_age ON broker_grants (expires);
CREATE INDEX broker_grants_revoked ON broker_grants (revoked) WHERE revoked IS NOT NULL;

-- The ID-JAGs that have been shown, whatever came of them.
CREATE TABLE spent_assertions (
    id BLOB PRIMARY KEY,
    expires INTEGER NOT NULL
);
CREATE INDEX spent_assertions_by_age ON spent_assertions (expires);

-- The people who have called with tokens, as they last did.
CREATE TABLE people (
    -- A hash of the issuer, tenant and subject.
    id BLOB PRIMARY KEY,
    issuer TEXT NOT NULL,
    tenant TEXT NOT NULL,
    subject TEXT NOT NULL,
    person TEXT,
    group_names TEXT,
    last_call INTEGER NOT NULL,
    names TEXT
);

CREATE TABLE person_usage (
    item TEXT NOT NULL,
    caller TEXT NOT NULL,
    person_id BLOB NOT NULL,
    last_call INTEGER NOT NULL,
    PRIMARY KEY (item, caller, person_id)
);

CREATE TABLE party_suspensions (
    -- 'person' or 'caller'.
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    -- The issuers and subjects that bore the name, as JSON.
    subjects TEXT NOT NULL,
    suspended_by TEXT NOT NULL,
    reason TEXT,
    since INTEGER NOT NULL,
    PRIMARY KEY (kind, name)
);

-- When each principal last read each untrusted item, to within a minute. It is only ever shown.
CREATE TABLE untrusted_reads (
    principal BLOB NOT NULL,
    item TEXT NOT NULL,
    last_read INTEGER NOT NULL,
    PRIMARY KEY (principal, item)
);
CREATE INDEX untrusted_reads_by_age ON untrusted_reads (last_read);

-- Destinations that someone has trusted for one person and one tool.
CREATE TABLE trusts (
    id INTEGER PRIMARY KEY,
    person_id BLOB NOT NULL,
    item TEXT NOT NULL,
    destination TEXT NOT NULL,
    expires INTEGER NOT NULL,
    trusted_by TEXT NOT NULL,
    -- The person trusted it themselves, which counts only while people may agree.
    is_own INTEGER NOT NULL,
    caller TEXT NOT NULL,
    subject TEXT,
    person TEXT,
    issuer TEXT,
    tenant TEXT
);
CREATE UNIQUE INDEX trusts_by_person ON trusts (person_id, item, destination);

-- 'scanner' or 'budget', if one of those asked for it.
ALTER TABLE approvals ADD COLUMN cause TEXT;

-- What became of each approval, call, trust and suspension, and through whom. A row stays as long as what it is about.
CREATE TABLE history (
    -- Where a grant was spent, the id of the call that spent it.
    id INTEGER PRIMARY KEY,
    -- The id of an approval, a call or a trust.
    about INTEGER,
    -- Or else what was suspended or resumed.
    target TEXT,
    -- Set for a reason to suspend, until it is lifted.
    in_force INTEGER NOT NULL,
    outcome TEXT NOT NULL,
    decided_by TEXT NOT NULL,
    decided_by_name TEXT,
    reason TEXT
);
CREATE INDEX history_by_about ON history (about) WHERE about IS NOT NULL;
CREATE INDEX history_by_target ON history (target) WHERE target IS NOT NULL;

-- Format 3 has only the last decision on an approval, which began its lifetime afresh.
INSERT INTO history SELECT id, approval, NULL, 0, 'spent', caller, NULL, NULL FROM calls WHERE approval IS NOT NULL;
INSERT INTO history SELECT (expires - ttl) * 2048 + row_number() OVER (PARTITION BY expires - ttl ORDER BY id), id,
    NULL, 0, CASE WHEN state = 'denied' THEN 'denied' ELSE 'granted' END, decided_by, NULL, reason
FROM approvals WHERE decided_by IS NOT NULL ON CONFLICT DO NOTHING;
INSERT INTO history SELECT since * 2048 + row_number() OVER (PARTITION BY since ORDER BY pattern), NULL,
    pattern, 1, 'suspended', suspended_by, NULL, reason
FROM suspensions WHERE since IS NOT NULL ON CONFLICT DO NOTHING;

CREATE INDEX approvals_granted ON approvals (expires) WHERE state = 'granted';
CREATE INDEX approvals_by_action ON approvals (action, id);
-- Set where `trusted_by` is a subject.
ALTER TABLE trusts ADD COLUMN trusted_by_name TEXT;
