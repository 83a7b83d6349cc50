-- The job as its scheduler knows it. docs/runs.md explains these columns.
ALTER TABLE runs ADD COLUMN account TEXT;
ALTER TABLE runs ADD COLUMN "partition" TEXT;
ALTER TABLE runs ADD COLUMN qos TEXT;
ALTER TABLE runs ADD COLUMN cluster TEXT;
ALTER TABLE runs ADD COLUMN memory_limit_bytes REAL;
ALTER TABLE runs ADD COLUMN time_limit_s REAL;
ALTER TABLE runs ADD COLUMN oom_kills INTEGER;
ALTER TABLE runs ADD COLUMN array_job_id TEXT;
ALTER TABLE runs ADD COLUMN array_task_id INTEGER;
ALTER TABLE runs ADD COLUMN het_job_id TEXT;
ALTER TABLE runs ADD COLUMN het_job_offset INTEGER;
CREATE INDEX runs_by_array ON runs (array_job_id, array_task_id, start_us)
    WHERE array_job_id IS NOT NULL AND part_of IS NULL;
CREATE INDEX runs_by_het_job ON runs (het_job_id, het_job_offset, start_us)
    WHERE het_job_id IS NOT NULL AND part_of IS NULL;

-- What its findings rest on.
ALTER TABLE runs ADD COLUMN stall_start_us INTEGER;
ALTER TABLE runs ADD COLUMN stalled_s REAL;
ALTER TABLE runs ADD COLUMN serial_s REAL;
ALTER TABLE runs ADD COLUMN serial_cpu_s REAL;
ALTER TABLE runs ADD COLUMN serial_tail_s REAL;
ALTER TABLE runs ADD COLUMN working_cpus REAL;
ALTER TABLE runs ADD COLUMN used_launcher INTEGER;
ALTER TABLE runs ADD COLUMN threads_per_core REAL;
ALTER TABLE runs ADD COLUMN idle_gpus INTEGER;
ALTER TABLE runs ADD COLUMN idle_nodes INTEGER;
ALTER TABLE runs ADD COLUMN node_peak_memory_bytes REAL;

-- The rows of run_waste gain idle GPUs. The daemon writes them again at its start.
INSERT OR IGNORE INTO runs_to_recount SELECT key, 1 FROM runs WHERE part_of IS NULL AND gpus > 0;

-- Its program.
ALTER TABLE runs ADD COLUMN executable TEXT;
ALTER TABLE runs ADD COLUMN build_id TEXT;
ALTER TABLE runs ADD COLUMN kernel TEXT;

-- What follows from its profile, which is the part 'profile' in run_attachments.
ALTER TABLE runs ADD COLUMN profile_samples INTEGER;
ALTER TABLE runs ADD COLUMN application_s REAL;
ALTER TABLE runs ADD COLUMN mpi_s REAL;
ALTER TABLE runs ADD COLUMN threading_s REAL;
ALTER TABLE runs ADD COLUMN math_s REAL;
ALTER TABLE runs ADD COLUMN interpreter_s REAL;
ALTER TABLE runs ADD COLUMN system_s REAL;
ALTER TABLE runs ADD COLUMN kernel_s REAL;
ALTER TABLE runs ADD COLUMN hot_function TEXT;
ALTER TABLE runs ADD COLUMN hot_function_share REAL;
ALTER TABLE runs ADD COLUMN least_mpi_ranks TEXT;
ALTER TABLE runs ADD COLUMN least_mpi_share REAL;
ALTER TABLE runs ADD COLUMN mpi_stall_s REAL;

-- The finished runs that have a profile, and sums of them over spans of time: see
-- store/runs/profile_sums.h. The owner -1 is everyone, and the app '' is all applications.
CREATE TABLE profiled_runs (
    owner INTEGER NOT NULL,
    app TEXT NOT NULL,
    start_us INTEGER NOT NULL,
    run INTEGER NOT NULL,
    PRIMARY KEY (owner, app, start_us, run)
) WITHOUT ROWID;
CREATE TABLE profile_sums (
    owner INTEGER NOT NULL,
    app TEXT NOT NULL,
    level INTEGER NOT NULL,
    start_us INTEGER NOT NULL,
    runs INTEGER NOT NULL,
    profile BLOB NOT NULL,
    UNIQUE (owner, app, level, start_us)
);

-- What each ended run adds to /v1/report. Runs within another job have no row, and claimed runs only
-- their owner's. store/runs/consumption_rows.h says how these two are read.
CREATE TABLE run_consumption (
    owner INTEGER NOT NULL,         -- a uid, or -1 for everyone
    length_class INTEGER NOT NULL,  -- it lasted at most 2^(32 + length_class) microseconds
    start_us INTEGER NOT NULL,
    key INTEGER NOT NULL,
    end_us INTEGER NOT NULL,
    roles INTEGER NOT NULL,         -- 1 if it counts as a job, plus 2 if it counts for its node
    account TEXT NOT NULL,          -- these five are '' where unknown
    "partition" TEXT NOT NULL,
    user TEXT NOT NULL,
    app TEXT NOT NULL,
    host TEXT NOT NULL,
    figures BLOB NOT NULL,          -- as consumption_encode() writes them
    PRIMARY KEY (owner, length_class, start_us, key)
) WITHOUT ROWID;

-- Everyone's rows above, summed over the runs that started in one span of time.
CREATE TABLE consumption_sums (
    grouping INTEGER NOT NULL,      -- 0 to 4: by account, partition, user, app or host
    level INTEGER NOT NULL,         -- spans are 2^(36 + 3 * level) microseconds
    start_us INTEGER NOT NULL,
    name TEXT NOT NULL,
    figures BLOB NOT NULL,
    PRIMARY KEY (grouping, level, start_us, name)
) WITHOUT ROWID;

-- What nodes are compared by: struct node_work in lib/analysis/slow_node.h.
ALTER TABLE runs ADD COLUMN cpu_model TEXT;
CREATE TABLE node_work (
    kind INTEGER NOT NULL,          -- a merged run's key, or a hash that like jobs have in common
    start_us INTEGER NOT NULL,
    key INTEGER NOT NULL UNIQUE,
    host TEXT NOT NULL,
    host_hash INTEGER NOT NULL,
    hardware INTEGER NOT NULL,
    flags INTEGER NOT NULL,
    runtime_s REAL,
    cpu_s REAL,
    instructions REAL,
    cycles REAL,
    package_w REAL,
    node_w REAL,
    PRIMARY KEY (kind, start_us, key)
) WITHOUT ROWID;
CREATE INDEX node_work_by_host ON node_work (host, start_us);

-- The daemon fills those three at its start.
INSERT OR IGNORE INTO runs_to_recount SELECT key, 1 FROM runs WHERE state <> 'running';

-- Its storage I/O.
ALTER TABLE runs ADD COLUMN read_bytes REAL;
ALTER TABLE runs ADD COLUMN write_bytes REAL;
ALTER TABLE runs ADD COLUMN io_wait_s REAL;

-- The parts of a run that are packed whole, such as its time line. docs/storage.md gives the layout.
CREATE TABLE run_attachments (
    run INTEGER NOT NULL,
    part TEXT NOT NULL,
    data BLOB NOT NULL,
    UNIQUE (run, part)
);

-- What lists search and sort by, so that they need not read each run's row. It leaves out running
-- jobs, whose figures change with every checkpoint.
CREATE INDEX runs_listed ON runs (start_us, key, uid, state, part_of, app, user, job_id, name,
    array_job_id, array_task_id, account, "partition", outcome, runtime_s, cpu_count, cpu_s,
    measured_s, peak_memory_bytes, energy_total_j, host)
    WHERE part_of IS NULL AND state <> 'running';
CREATE INDEX runs_of_host ON runs (host, part_of) WHERE host IS NOT NULL;

-- Any user can read a daemon_id in their runs, so a site knows this node by a secret as well.
ALTER TABLE identity ADD COLUMN secret TEXT NOT NULL DEFAULT '';
UPDATE identity SET secret = lower(hex(randomblob(16)));

-- On a site: the nodes that have sent runs. Another secret makes another node.
CREATE TABLE site_nodes (
    node INTEGER PRIMARY KEY,
    host TEXT NOT NULL,
    daemon_id TEXT NOT NULL,
    secret TEXT NOT NULL,
    cursor INTEGER NOT NULL,    -- the node's export cursor, up to which all its runs are here
    heard_us INTEGER NOT NULL,
    UNIQUE (host, daemon_id, secret)
);

-- The imported runs that a node sent itself, or that came while they ran.
CREATE TABLE site_runs (
    key INTEGER PRIMARY KEY,
    node INTEGER,               -- the one that sent it, and that alone may replace it
    serial INTEGER,             -- its key on the node, which stays when its id or start changes
    heard_us INTEGER            -- NULL once it has ended or been marked as lost
);
CREATE INDEX site_runs_by_serial ON site_runs (node, serial);
CREATE INDEX site_runs_by_silence ON site_runs (heard_us) WHERE heard_us IS NOT NULL;
CREATE INDEX runs_running_parts ON runs (part_of) WHERE state = 'running' AND part_of IS NOT NULL;

-- The merged runs that are behind their nodes' runs.
CREATE TABLE runs_to_merge (key INTEGER PRIMARY KEY);
