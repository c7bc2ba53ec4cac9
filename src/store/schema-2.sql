-- A receipt's `timeline`, apart from its `json`, so that reports need not read it.
ALTER TABLE receipts ADD COLUMN timeline TEXT;

-- The tries of a trial other than the one that counts, which is in `receipts`.
CREATE TABLE other_tries (
    cell     INTEGER NOT NULL REFERENCES cells,
    trial    INTEGER NOT NULL,
    id       TEXT NOT NULL,
    held     INTEGER,
    json     TEXT NOT NULL,
    timeline TEXT,
    UNIQUE (cell, trial, id)
) STRICT;
