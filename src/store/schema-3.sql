-- What a run was made for. The migration works it out for the runs that are there.
ALTER TABLE runs ADD COLUMN kind TEXT;

-- The trials with no verdict that may hide a failure.
ALTER TABLE cells ADD COLUMN maybe_failed INTEGER NOT NULL DEFAULT 0;
-- How many trials failed at each layer, as a JSON object.
ALTER TABLE cells ADD COLUMN failed_layers TEXT NOT NULL DEFAULT '{}';

-- A digest for each part of a set-up. Runs that install the same share one row.
CREATE TABLE parts (
    digest TEXT PRIMARY KEY, -- of `json`
    json   TEXT NOT NULL
) STRICT;

CREATE TABLE set_ups (
    run               INTEGER NOT NULL REFERENCES runs,
    collection_digest TEXT NOT NULL, -- as its receipts have it
    parts             TEXT NOT NULL REFERENCES parts,
    PRIMARY KEY (run, collection_digest)
) STRICT;
