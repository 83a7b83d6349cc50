-- When `coretally prune` dropped the run's threads, per-CPU totals and steps.
ALTER TABLE runs ADD COLUMN pruned_us INTEGER;

-- One row: the extremes among the runs that were pruned whole, so that no key or cursor comes again.
CREATE TABLE pruned_marks (
    highest_key INTEGER NOT NULL,
    lowest_key INTEGER NOT NULL,
    changed INTEGER NOT NULL
);
INSERT INTO pruned_marks VALUES (0, 0, 0);

-- What each ordinary user's own runs have added to this file in the 24 hours from since_us.
CREATE TABLE user_usage (
    uid INTEGER PRIMARY KEY,
    since_us INTEGER NOT NULL,
    bytes INTEGER NOT NULL
);

-- Up to 128 of a run's thread rows. Each field's data holds, for each row, its value less the
-- least, in that many bits, lowest first. -1 is unknown. tid is less pid, and name is an index
-- into names. Rows from before this migration stay in run_parts.
CREATE TABLE run_thread_blocks (
    run INTEGER NOT NULL,
    block INTEGER NOT NULL,
    count INTEGER NOT NULL,
    names TEXT NOT NULL,        -- a JSON array
    pid_least INTEGER NOT NULL, pid_bits INTEGER NOT NULL, pid_data BLOB NOT NULL,
    tid_least INTEGER NOT NULL, tid_bits INTEGER NOT NULL, tid_data BLOB NOT NULL,
    name_least INTEGER NOT NULL, name_bits INTEGER NOT NULL, name_data BLOB NOT NULL,
    cpu_least INTEGER NOT NULL, cpu_bits INTEGER NOT NULL, cpu_data BLOB NOT NULL,
    cpu_ns_least INTEGER NOT NULL, cpu_ns_bits INTEGER NOT NULL, cpu_ns_data BLOB NOT NULL,
    wait_ns_least INTEGER NOT NULL, wait_ns_bits INTEGER NOT NULL, wait_ns_data BLOB NOT NULL,
    UNIQUE (run, block)
);

-- A row has `names` and the six fields, or else the `item` from run_parts. With a UNION of the two,
-- a join would decode every run. SQL has no function for the value of a byte, so that is looked up
-- in a blob of all 256.
CREATE VIEW run_thread_fields AS
SELECT runs.key AS run, job_id, names, item.value AS item,
    pid_least + (SELECT coalesce(sum(
        (instr(bytes, substr(pid_data, item.key * pid_bits / 8 + byte.key + 1, 1)) - 1)
            << (8 * byte.key - item.key * pid_bits % 8)), 0) & ((1 << pid_bits) - 1)
        FROM json_each('[0,1,2,3,4,5,6,7]') AS byte WHERE 8 * byte.key < pid_bits + 7) AS pid,
    tid_least + (SELECT coalesce(sum(
        (instr(bytes, substr(tid_data, item.key * tid_bits / 8 + byte.key + 1, 1)) - 1)
            << (8 * byte.key - item.key * tid_bits % 8)), 0) & ((1 << tid_bits) - 1)
        FROM json_each('[0,1,2,3,4,5,6,7]') AS byte WHERE 8 * byte.key < tid_bits + 7) AS tid,
    name_least + (SELECT coalesce(sum(
        (instr(bytes, substr(name_data, item.key * name_bits / 8 + byte.key + 1, 1)) - 1)
            << (8 * byte.key - item.key * name_bits % 8)), 0) & ((1 << name_bits) - 1)
        FROM json_each('[0,1,2,3,4,5,6,7]') AS byte WHERE 8 * byte.key < name_bits + 7) AS name,
    cpu_least + (SELECT coalesce(sum(
        (instr(bytes, substr(cpu_data, item.key * cpu_bits / 8 + byte.key + 1, 1)) - 1)
            << (8 * byte.key - item.key * cpu_bits % 8)), 0) & ((1 << cpu_bits) - 1)
        FROM json_each('[0,1,2,3,4,5,6,7]') AS byte WHERE 8 * byte.key < cpu_bits + 7) AS cpu,
    cpu_ns_least + (SELECT coalesce(sum(
        (instr(bytes, substr(cpu_ns_data, item.key * cpu_ns_bits / 8 + byte.key + 1, 1)) - 1)
            << (8 * byte.key - item.key * cpu_ns_bits % 8)), 0) & ((1 << cpu_ns_bits) - 1)
        FROM json_each('[0,1,2,3,4,5,6,7]') AS byte WHERE 8 * byte.key < cpu_ns_bits + 7) AS cpu_ns,
    wait_ns_least + (SELECT coalesce(sum(
        (instr(bytes, substr(wait_ns_data, item.key * wait_ns_bits / 8 + byte.key + 1, 1)) - 1)
            << (8 * byte.key - item.key * wait_ns_bits % 8)), 0) & ((1 << wait_ns_bits) - 1)
        FROM json_each('[0,1,2,3,4,5,6,7]') AS byte WHERE 8 * byte.key < wait_ns_bits + 7) AS wait_ns
FROM (SELECT key, job_id,
    x'000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff'
    AS bytes FROM runs) AS runs
LEFT JOIN run_thread_blocks AS packed ON packed.run = runs.key
LEFT JOIN run_parts AS list ON list.run = runs.key AND part = 'thread_times',
json_each(coalesce(items, '[0' || replace(hex(zeroblob(count - 1)), '00', ',0') || ']')) AS item
WHERE items NOT NULL OR count NOT NULL;

DROP VIEW run_threads;
CREATE VIEW run_threads AS
SELECT run, job_id,
    iif(names IS NULL, json_extract(item, '$[0]'), nullif(pid, -1)) AS pid,
    iif(names IS NULL, json_extract(item, '$[1]'), nullif(pid + tid, -1)) AS tid,
    iif(names IS NULL, json_extract(item, '$[2]'), json_extract(names, '$[' || name || ']')) AS name,
    iif(names IS NULL, json_extract(item, '$[3]'), nullif(cpu, -1)) AS cpu,
    iif(names IS NULL, json_extract(item, '$[4]'), nullif(cpu_ns, -1) / 1e9) AS cpu_s,
    iif(names IS NULL, json_extract(item, '$[5]'), nullif(wait_ns, -1) / 1e9) AS wait_s
FROM run_thread_fields;

-- Jobs that share the same CPUs alike, a cohort, have one row each for a minute, and the cohort has
-- one for each CPU, with that CPU's share of each column. Their `cpu` is 8192 or more. The view
-- `minutes` multiplies them out; the daemon makes it again when it first stores such rows, and
-- whenever a column is added.
ALTER TABLE minutes RENAME TO minute_rows;
CREATE TABLE minute_members (
    id INTEGER PRIMARY KEY,     -- the job's row in minute_rows
    first_id INTEGER NOT NULL,  -- its cohort's rows there
    last_id INTEGER NOT NULL
);
CREATE VIEW minutes AS SELECT * FROM minute_rows;

-- A long list of steps has a row of run_parts for every 16, so that a further step rewrites only the
-- last: 'steps', 'steps 0000016' and so on.
DROP VIEW run_items;
CREATE VIEW run_items AS
SELECT run, job_id, rtrim(part, ' 0123456789') AS part, events, item.value AS item
FROM runs JOIN run_parts ON run = runs.key, json_each(items) AS item;
