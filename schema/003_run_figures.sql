-- The columns of the figures that lib/runs/run_fields.def has gained. docs/runs.md explains them.
ALTER TABLE runs ADD COLUMN outcome TEXT;
ALTER TABLE runs ADD COLUMN claimed INTEGER;
ALTER TABLE runs ADD COLUMN within_scope INTEGER;
ALTER TABLE runs ADD COLUMN limits TEXT;
ALTER TABLE runs ADD COLUMN processes INTEGER;
ALTER TABLE runs ADD COLUMN energy_total_j REAL;
ALTER TABLE runs ADD COLUMN node_totals TEXT;  -- JSON: {NAME: {value, covered_s}}
ALTER TABLE runs ADD COLUMN cpu_family TEXT;
ALTER TABLE runs ADD COLUMN held_node_s REAL;
ALTER TABLE runs ADD COLUMN metered_total_s REAL;
ALTER TABLE runs ADD COLUMN usual_unknown_outcomes INTEGER;

-- The runs of 0.1.0 get what follows from their other columns. In the flags of `resume`, 2, 8, 16
-- and 32 say that app, ranks, threads and cpu_count were given, and 1024 that a launcher gave ranks.
-- `nodes` was never measured.
UPDATE runs SET
    outcome = iif(state = 'finished' AND exit_code IS NOT NULL,
        iif(exit_code = 0, 'completed', 'failed'), NULL),
    claimed = iif(resume IS NULL, NULL,
        scope IS NOT NULL AND (json_extract(resume, '$.flags') & 58 <> 0 OR nodes IS NOT NULL)),
    processes = iif(json_extract(resume, '$.flags') & 1032 = 0, ranks, NULL),
    energy_total_j = iif(coalesce(package_j, dram_j, node_j, gpu_j) IS NULL, NULL,
        max(coalesce(node_j, 0), coalesce(package_j, 0) + coalesce(dram_j, 0) + coalesce(gpu_j, 0)));

UPDATE runs SET energy_total_j = (
    SELECT iif(count(node.energy_total_j) = count(*), sum(node.energy_total_j), NULL)
    FROM runs AS node WHERE node.part_of = runs.key)
WHERE origin = 'merged';

-- Where the scheduler and the user both had a job of that id, the scheduler's was the outer one.
UPDATE runs SET within_scope = (
    SELECT job.scope FROM runs AS job INDEXED BY runs_by_node
    WHERE job.job_id = runs.within AND job.key <> runs.key AND (job.uid = runs.uid OR runs.uid = 0)
        AND runs.start_us BETWEEN job.start_us AND coalesce(job.end_us, runs.start_us)
    ORDER BY job.scope)
WHERE within IS NOT NULL;

CREATE TEMP VIEW runs_measured AS
SELECT *, claimed IS NOT 1 AND (scope IS NULL OR coalesce(cpu_s > 0, claimed IS NULL)) AS measured
FROM runs;

-- `compared` now says whose rows of run_configurations count the run: 1 for its owner's, plus 2 for
-- everyone's.
UPDATE runs SET compared = (
    SELECT (runs.uid IS NOT NULL AND count(*) = 0) + 2 * (total(nested.measured) = 0
        AND (SELECT measured FROM runs_measured AS own WHERE own.key = runs.key))
    FROM runs_measured AS nested
    WHERE nested.within = runs.job_id AND nested.app = runs.app AND nested.key <> runs.key
        AND nested.start_us BETWEEN runs.start_us AND runs.end_us
        AND (nested.scope IS NULL OR nested.uid IS runs.uid) AND nested.within_scope IS runs.scope)
WHERE state = 'finished' AND part_of IS NULL AND app IS NOT NULL AND runtime_s > 0
    AND outcome IS NOT 'failed';

-- Sums over the runs of one size and set of tags that did not fail, for scaling and usual runtimes.
DROP TABLE run_configurations;
CREATE TABLE run_configurations (
    app TEXT NOT NULL,
    owner INTEGER NOT NULL,     -- a uid, or -1 for everyone
    tags TEXT NOT NULL,
    ranks INTEGER NOT NULL,     -- these four are -1 where unknown
    threads INTEGER NOT NULL,
    nodes INTEGER NOT NULL,
    cpu_count INTEGER NOT NULL,
    claimed INTEGER NOT NULL,   -- 1 for runs that count for their owner alone
    completed INTEGER NOT NULL, -- 0 for runs whose outcome is unknown
    last_us INTEGER NOT NULL,
    runs INTEGER NOT NULL,
    runtime_s REAL NOT NULL,
    runtime_squared_deviations REAL NOT NULL,   -- from their mean
    package_runs INTEGER NOT NULL,
    package_j REAL NOT NULL,
    dram_runs INTEGER NOT NULL,
    dram_j REAL NOT NULL,
    node_runs INTEGER NOT NULL,
    node_j REAL NOT NULL,
    gpu_runs INTEGER NOT NULL,
    gpu_j REAL NOT NULL,
    given_runs INTEGER NOT NULL,
    given_cpu_s REAL NOT NULL,  -- cpu_count times runtime_s
    cpu_runs INTEGER NOT NULL,
    cpu_s REAL NOT NULL,
    counted_runs INTEGER NOT NULL,
    instructions REAL NOT NULL,
    PRIMARY KEY (app, owner, tags, ranks, threads, nodes, cpu_count, claimed, completed)
) WITHOUT ROWID;

-- An energy counts where it is of all the nodes and of 90% of the runtime. `threads` and the totals
-- are those of scaling_threads() and scaling_total().
CREATE TEMP VIEW runs_compared AS
SELECT app, iif(whose.bit = 1, uid, -1) AS owner, coalesce(tags, '') AS tags,
    coalesce(ranks, -1) AS ranks, coalesce(nodes, -1) AS nodes,
    iif(threads > 0 AND cpu_s > (max(coalesce(ranks, 1), 1) * threads + 0.25) * runtime_s,
        max(threads, coalesce(iif(cpu_count > 0, min(busy_threads, cpu_count), busy_threads), 0)
            / max(coalesce(ranks, 1), 1)),
        coalesce(threads, -1)) AS threads,
    iif(lacks_nodes, NULL, nullif(cpu_count, 0) * runtime_s) AS given_cpu_s,
    iif(lacks_nodes, NULL, cpu_s) AS cpu_s,
    iif(lacks_nodes, NULL, json_extract(counters, '$.instructions')) AS instructions,
    coalesce(cpu_count, -1) AS cpu_count, NOT measured AS claimed,
    outcome IS 'completed' AS completed, start_us, runtime_s,
    iif(lacks_nodes OR nullif(package_metered_s, 0) < 0.9 * runtime_s, NULL, package_j) AS package_j,
    iif(lacks_nodes OR nullif(dram_metered_s, 0) < 0.9 * runtime_s, NULL, dram_j) AS dram_j,
    iif(lacks_nodes OR nullif(node_metered_s, 0) < 0.9 * runtime_s, NULL, node_j) AS node_j,
    iif(lacks_nodes OR nullif(gpu_metered_s, 0) < 0.9 * runtime_s, NULL, gpu_j) AS gpu_j
FROM (SELECT *, nodes > max(coalesce(merged_nodes, 1), 1) AS lacks_nodes FROM runs_measured)
    CROSS JOIN (SELECT 1 AS bit UNION SELECT 2) AS whose
WHERE compared & whose.bit;

INSERT INTO run_configurations
SELECT app, owner, tags, ranks, threads, nodes, cpu_count, claimed, completed, max(start_us),
    count(*), sum(runtime_s), 0, count(package_j), total(package_j), count(dram_j), total(dram_j),
    count(node_j), total(node_j), count(gpu_j), total(gpu_j), count(given_cpu_s), total(given_cpu_s),
    count(cpu_s), total(cpu_s), count(instructions), total(instructions)
FROM runs_compared GROUP BY app, owner, tags, ranks, threads, nodes, cpu_count, claimed, completed;

UPDATE run_configurations AS sums SET runtime_squared_deviations = found.squares FROM (
    SELECT app, owner, tags, ranks, threads, nodes, cpu_count, claimed, completed,
        sum((run.runtime_s - sums.runtime_s / runs) * (run.runtime_s - sums.runtime_s / runs))
            AS squares
    FROM runs_compared AS run CROSS JOIN run_configurations AS sums
        USING (app, owner, tags, ranks, threads, nodes, cpu_count, claimed, completed)
    GROUP BY app, owner, tags, ranks, threads, nodes, cpu_count, claimed, completed) AS found
WHERE (sums.app, sums.owner, sums.tags, sums.ranks, sums.threads, sums.nodes, sums.cpu_count,
        sums.claimed, sums.completed)
    = (found.app, found.owner, found.tags, found.ranks, found.threads, found.nodes, found.cpu_count,
        found.claimed, found.completed);

-- The runs that run_summaries counts by an older rule. SQL cannot write a snapshot, so the daemon
-- makes those again at its start, and empties this table.
CREATE TABLE runs_to_recount (key INTEGER PRIMARY KEY);
INSERT INTO runs_to_recount
SELECT key FROM runs_measured WHERE state <> 'running' AND part_of IS NULL AND (
    NOT measured OR nodes > max(coalesce(merged_nodes, 1), 1)
    OR (origin = 'merged' AND node_j IS NULL AND energy_total_j IS NOT NULL));

DROP VIEW runs_compared;
DROP VIEW runs_measured;
