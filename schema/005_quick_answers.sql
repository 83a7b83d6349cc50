-- What each finished run adds to /v1/waste, in rows narrow enough to read a year's at each request.
-- Claimed runs, those within another job and the nodes of a merged run have none.
CREATE TABLE run_waste (
    start_us INTEGER NOT NULL,
    key INTEGER NOT NULL,
    app TEXT NOT NULL,          -- '' for runs without one
    uid INTEGER NOT NULL,       -- -1 where unknown
    figures BLOB NOT NULL,      -- as waste_figures_encode() writes them
    PRIMARY KEY (start_us, key)
) WITHOUT ROWID;

-- What applications are ranked by, for each run that run_summaries counts.
CREATE TABLE app_runs (
    owner INTEGER NOT NULL,     -- a uid, or -1 for everyone
    app TEXT NOT NULL,          -- '' for runs without one
    start_us INTEGER NOT NULL,
    key INTEGER NOT NULL,
    figures BLOB NOT NULL,      -- as snapshot_encode_brief() writes them
    PRIMARY KEY (owner, app, start_us, key)
) WITHOUT ROWID;

-- The daemon fills both at its start.
ALTER TABLE runs_to_recount ADD COLUMN waste_only INTEGER NOT NULL DEFAULT 0;
INSERT OR IGNORE INTO runs_to_recount
SELECT key, 1 FROM runs INDEXED BY runs_by_start WHERE part_of IS NULL ORDER BY key;

-- With the uid in these, an ordinary user's search passes over others' runs without reading them.
DROP INDEX runs_by_change;
CREATE INDEX runs_by_change ON runs (changed, uid) WHERE changed IS NOT NULL;
DROP INDEX runs_by_user;
CREATE INDEX runs_by_user ON runs (user, start_us, key, uid, part_of) WHERE part_of IS NULL;
DROP INDEX runs_by_user_app;
CREATE INDEX runs_by_user_app ON runs (user, app, start_us, key, uid, part_of)
    WHERE part_of IS NULL;
