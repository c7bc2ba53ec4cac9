BEGIN TRANSACTION;
CREATE TABLE cells (
    number  INTEGER PRIMARY KEY,
    run     INTEGER NOT NULL REFERENCES runs,
    key     TEXT NOT NULL,
    subject TEXT NOT NULL, -- its case and host
    planned INTEGER NOT NULL DEFAULT 0,
    held    INTEGER NOT NULL DEFAULT 0,
    failed  INTEGER NOT NULL DEFAULT 0,
    tokens  INTEGER NOT NULL DEFAULT 0, -- of the decided trials
    example INTEGER NOT NULL,           -- a trial: a failed one if there is one, else a held one
    UNIQUE (run, key)
) STRICT;
INSERT INTO "cells" VALUES(1,1,'{"case":null,"baseline":false,"host":"fake","version_asked":"installed","model_asked":null,"version_installed":"1.0.0","provider":null,"settings":"df954bce93c696c1c88b8bb5cbd118422d53fa5eca75c99522e3b001cc3a1f5a","layout":"project","direct":false,"revision":null}','[null,"fake"]',1,1,0,0,1);
CREATE TABLE latest (
    run     INTEGER NOT NULL REFERENCES runs,
    host    TEXT NOT NULL,
    version TEXT NOT NULL,
    PRIMARY KEY (run, host)
) STRICT;
CREATE TABLE other_tries (
    cell     INTEGER NOT NULL REFERENCES cells,
    trial    INTEGER NOT NULL,
    id       TEXT NOT NULL,
    held     INTEGER,
    json     TEXT NOT NULL,
    timeline TEXT,
    UNIQUE (cell, trial, id)
) STRICT;
INSERT INTO "other_tries" VALUES(1,1,'f1a2cf71-76dd-73d4-8c91-ed323972f2c7',1,'{"schema":1,"id":"f1a2cf71-76dd-73d4-8c91-ed323972f2c7","run":"twice","started":"2027-01-01T04:10:49.437Z","mode":"scripted","case":null,"trial":1,"baseline":false,"plan":{"repeats":1,"min_pass_rate":1.0,"trials":1,"digest":"cb8324485f69f648e9e912ff40c21b5f2590319f50f9f0698bbc76d222f7df36","version_asked":"installed"},"scope":{"host":"fake","host_version":"1.0.0","model":"fake","models":["fake"],"model_asked":null,"policy":null,"window":null,"layout":"project","collection_commit":null,"collection_digest":"078736b9ca2b4a830d93c599e8997af1333500b8c8a709b57f29812845d2ed1a","case_digest":null,"verifier_digest":null,"host_digest":"54edd36d0acf986d3a00effdae47e1e7d1f183fe736d8c31873ab542a3249a25","confinement":"full","direct":false,"settings_digest":"df954bce93c696c1c88b8bb5cbd118422d53fa5eca75c99522e3b001cc3a1f5a"},"rerun":["discover","--host=fake=./fake-host"],"manifest":{"status":"pass"},"discovery":{"status":"pass","listed":1,"missing":[],"hidden":[],"description_cut":[],"description_dropped":[],"description_percent":{"alpha":100},"load_failed":[],"load_partial":[],"others":[]},"activation":{"status":"pass","expected":null,"loaded":["alpha"],"attempted":[],"others":[],"made_up":0,"witnesses":["log","wire"],"log_disagrees":false},"artifact":{"status":"unknown","missing":[]},"verifier":{"status":"unknown","exit_code":null},"state":"discoverable","reason":null,"held":true,"duration_ms":52,"usage":{"input_tokens":0,"output_tokens":0,"cost_usd":null}}','[{"at_ms":0,"event":"launch"},{"at_ms":30,"event":"turn","request":1,"thread":"main","model":"fake","status":200,"end":"wants_tools","tools":["skill"],"input_tokens":0,"output_tokens":0,"duration_ms":17},{"at_ms":33,"event":"load","skill":"alpha","counted":true,"why":"whole_body","percent":100},{"at_ms":42,"event":"turn","request":2,"thread":"main","model":"fake","status":200,"end":"final","tools":[],"input_tokens":0,"output_tokens":0,"duration_ms":9},{"at_ms":46,"event":"host_exit","exit":{"code":0}}]');
CREATE TABLE receipts (
    cell  INTEGER NOT NULL REFERENCES cells,
    trial INTEGER NOT NULL,
    id    TEXT NOT NULL,
    held  INTEGER,
    json  TEXT NOT NULL, timeline TEXT,
    UNIQUE (cell, trial)
) STRICT;
INSERT INTO "receipts" VALUES(1,1,'01a2cf71-76dd-73d4-8c91-ed323972f2c7',1,'{"schema":1,"id":"01a2cf71-76dd-73d4-8c91-ed323972f2c7","run":"twice","started":"2027-01-01T04:10:49.437Z","mode":"scripted","case":null,"trial":1,"baseline":false,"plan":{"repeats":1,"min_pass_rate":1.0,"trials":1,"digest":"cb8324485f69f648e9e912ff40c21b5f2590319f50f9f0698bbc76d222f7df36","version_asked":"installed"},"scope":{"host":"fake","host_version":"1.0.0","model":"fake","models":["fake"],"model_asked":null,"policy":null,"window":null,"layout":"project","collection_commit":null,"collection_digest":"078736b9ca2b4a830d93c599e8997af1333500b8c8a709b57f29812845d2ed1a","case_digest":null,"verifier_digest":null,"host_digest":"54edd36d0acf986d3a00effdae47e1e7d1f183fe736d8c31873ab542a3249a25","confinement":"full","direct":false,"settings_digest":"df954bce93c696c1c88b8bb5cbd118422d53fa5eca75c99522e3b001cc3a1f5a"},"rerun":["discover","--host=fake=./fake-host"],"manifest":{"status":"pass"},"discovery":{"status":"pass","listed":1,"missing":[],"hidden":[],"description_cut":[],"description_dropped":[],"description_percent":{"alpha":100},"load_failed":[],"load_partial":[],"others":[]},"activation":{"status":"pass","expected":null,"loaded":["alpha"],"attempted":[],"others":[],"made_up":0,"witnesses":["log","wire"],"log_disagrees":false},"artifact":{"status":"unknown","missing":[]},"verifier":{"status":"unknown","exit_code":null},"state":"discoverable","reason":null,"held":true,"duration_ms":52,"usage":{"input_tokens":0,"output_tokens":0,"cost_usd":null}}','[{"at_ms":0,"event":"launch"},{"at_ms":30,"event":"turn","request":1,"thread":"main","model":"fake","status":200,"end":"wants_tools","tools":["skill"],"input_tokens":0,"output_tokens":0,"duration_ms":17},{"at_ms":33,"event":"load","skill":"alpha","counted":true,"why":"whole_body","percent":100},{"at_ms":42,"event":"turn","request":2,"thread":"main","model":"fake","status":200,"end":"final","tools":[],"input_tokens":0,"output_tokens":0,"duration_ms":9},{"at_ms":46,"event":"host_exit","exit":{"code":0}}]');
CREATE TABLE runs (
    number  INTEGER PRIMARY KEY,
    id      TEXT NOT NULL UNIQUE,
    started INTEGER NOT NULL, -- milliseconds since 1970
    mode    TEXT NOT NULL,
    plan    TEXT NOT NULL     -- the digest that all of its receipts share
) STRICT;
INSERT INTO "runs" VALUES(1,'twice',1798776649436,'scripted','cb8324485f69f648e9e912ff40c21b5f2590319f50f9f0698bbc76d222f7df36');
CREATE INDEX runs_by_time ON runs (started, id);
CREATE INDEX cells_by_subject ON cells (subject, run);
COMMIT;
PRAGMA user_version = 2;
