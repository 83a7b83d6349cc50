-- The job as its scheduler knows it. docs/runs.md explains these columns.
ALTER TABLE runs ADD COLUMN account TEXT;
ALTER TABLE runs ADD COLUMN "partition" TEXT;
ALTER TABLE runs ADD COLUMN qos TEXT;
ALTER TABLE runs ADD COLUMN cluster TEXT;
ALTER TABLE runs ADD COLUMN memory_limit_bytes REAL;
ALTER TABLE runs ADD COLUMN time_limit_s REAL;

-- Its program.
ALTER TABLE runs ADD COLUMN executable TEXT;

-- Its storage I/O.
ALTER TABLE runs ADD COLUMN read_bytes REAL;
ALTER TABLE runs ADD COLUMN write_bytes REAL;
ALTER TABLE runs ADD COLUMN io_wait_s REAL;
