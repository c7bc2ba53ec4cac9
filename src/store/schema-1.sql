CREATE TABLE runs (
    number  INTEGER PRIMARY KEY,
    id      TEXT NOT NULL UNIQUE,
    started INTEGER NOT NULL, -- milliseconds since 1970
    mode    TEXT NOT NULL,
    plan    TEXT NOT NULL     -- the digest that all of its receipts share
) STRICT;
CREATE INDEX runs_by_time ON runs (started, id);

-- What `latest` meant in a run, so that its shards and resumes agree.
CREATE TABLE latest (
    run     INTEGER NOT NULL REFERENCES runs,
    host    TEXT NOT NULL,
    version TEXT NOT NULL,
    PRIMARY KEY (run, host)
) STRICT;

-- Running totals of the receipts, so that history reads no more than one receipt a cell.
CREATE TABLE cells (
    number  INTEGER PRIMARY KEY,
    run     INTEGER NOT NULL REFERENCES runs,
    key     TEXT NOT NULL,
    subject TEXT NOT NULL, -- its case and host
    planned INTEGER NOT NULL DEFAULT 0,
    held    INTEGER NOT NULL DEFAULT 0,
    failed  INTEGER NOT NULL DEFAULT 0,
    tokens  INTEGER NOT NULL DEFAULT 0, -- of the decided trials
    example INTEGER NOT NULL,           -- a trial: a failed one if there is one, else one that passed
    UNIQUE (run, key)
) STRICT;
CREATE INDEX cells_by_subject ON cells (subject, run);

CREATE TABLE receipts (
    cell  INTEGER NOT NULL REFERENCES cells,
    trial INTEGER NOT NULL,
    id    TEXT NOT NULL,
    held  INTEGER,
    json  TEXT NOT NULL,
    UNIQUE (cell, trial)
) STRICT;
