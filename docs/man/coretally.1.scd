coretally(1)

# NAME

coretally - show what a job did, what it cost and why it was slow

# SYNOPSIS

*coretally* _COMMAND_ [_FLAG_...]

# DESCRIPTION

*coretally* asks *coretallyd*(8), on this node or at its site, about jobs and
applications. Admins and readers see all jobs, and other users their own. A
figure that was not measured is shown as -, and as null in JSON.

An _ID_ is written as the scheduler writes it: 4711, 100\_4, 100+1 or 123[4]. A
_TIME_ is 2027-01-02, 2027-01-02T09:00+01:00, or 2h for two hours ago, and is
local if it has no zone. A _DURATION_ is 500ms, 30s, 10m, 2h or 14d.

# OPTIONS

These go with any command, before or after it.

*--socket* _PATH_
	The daemon's socket.

*--site*
	Ask the site, even where this host has a daemon.

*--json*
	Print JSON. Scripts should read this or CSV, since the text may change.

*-h*, *--help*
	Show the command's flags.

*--version*
	Show the version. It takes no command.

# SHARED FLAGS

These mean the same in each command that lists them.

*--csv*
	Print CSV.

*--uid* _N_
	Only the runs of the user with that uid.

*--since* _TIME_, *--until* _TIME_
	Only the runs that started then or later, and before then.

*--run* _N_
	An earlier run of that id, as before a requeue. The first is 1.

*--host* _NAME_, *--cluster* _NAME_
	On a site: one node of the job, and the cluster where several have the id.

*--nodes* _LIST_
	Ask the daemons of these nodes, such as 'n[001-256]', and show one job. The
	exit status is 1 if any does not answer.

*--token-file* _FILE_, *--cacert* _FILE_, *--timeout* _DURATION_
	With *--nodes*: the reader's token, the authority behind the nodes'
	certificates, and how long a node may take, by default 5s.

# JOBS

## run [FLAG...] -- CMD...

Runs a command as a job, and reports on it on standard error.

*-o*, *--output* _FILE_
	Report there instead; - is standard output.

*--id* _ID_, *--app* _NAME_, *--name* _TEXT_
	The defaults are a new id, the program or script with most CPU time, and
	the name of _CMD_.

*--cpus* _LIST_
	Run it on these CPUs alone, such as 0-3,8.

*--ranks* _N_, *--threads* _N_, *--tag* _KEY_=_VALUE_
	Record its size, and tags for *scaling* and *compare*.

## tag KEY=VALUE...

Tags the job that this command runs in. Its other tags stay, and _KEY_= takes
one away.

*--job* _ID_
	Tag this running job of yours on this node instead.

## jobs

Lists runs, newest first. Takes *--uid*, *--since*, *--until* and *--csv*.

*-s*, *--search* _WORDS_
	With each word in their id, name, application or user.

*--app* _NAME_, *--user* _NAME_, *--account* _NAME_, *--partition* _NAME_, *--host* _NAME_
	With exactly that application, user, account, partition or node.

*--state* _STATE_, *--outcome* _OUTCOME_
	Those that are running, finished or lost; those that ended as completed,
	failed, out_of_memory, timeout, cancelled, requeued or killed.

*--sort* _KEY_, *--reverse*
	By start, runtime, cpus, core_hours, cpu_use, memory or energy, the largest
	first; or by id, name, app or user.

*-n*, *--limit* _N_, *--all*, *--after* _CURSOR_
	At most so many, by default 50, or all of them with *--csv*; however many
	there are; and from where an earlier list stopped.

*--count*
	Print only how many there are.

*--fields* _LIST_
	In CSV or JSON, only these, such as id,app,metrics.ipc.

## job ID

Shows a job's verdict, findings and figures, and the #SBATCH lines that would
correct its request. An array's own id shows all its tasks. Takes *--run*,
*--uid*, *--host*, *--cluster*, *--csv*, *--nodes*, *--token-file*, *--cacert*
and *--timeout*.

*--series*, *--step* _DURATION_
	Its figures over time, in steps of that length.

*--cpus*
	Its figures on each CPU.

*--html* [_FILE_]
	Write one page with charts: by default _job-ID.html_, or into a pipe.

## threads ID

Shows where each of a job's threads ran. Takes *--run*, *--uid*, *--host*,
*--cluster* and *--csv*.

*--by-core*
	As a tree of cores, with the unused ones.

*--all*
	With the processes and threads that hardly ran.

## profile ID

Shows where CPU time went: by category, function, library, rank and time. Takes
*--run*, *--uid*, *--host*, *--cluster*, *--csv*, *--nodes*, *--token-file*,
*--cacert* and *--timeout*.

*--app* _NAME_, *--all*
	In place of _ID_: the sum of an application's runs, or of all that you may
	see. These take *--since* and *--until*.

*--limit* _N_
	The rows in each table, by default 15.

*--speedscope*
	Print a file for the speedscope viewer.

## compare A B

Shows what changed between two jobs, and whether it exceeds the spread between
runs. Takes *--uid* and *--csv*.

*--app* _NAME_
	Compare two of this application's tags (_KEY_=_VALUE_) or periods
	(_TIME_.._TIME_, where either end may be left out).

*--a-run* _N_, *--b-run* _N_
	An earlier run of the job _A_ or _B_.

# APPLICATIONS

## apps

Lists applications with the sums of their runs, the most core-hours first. Takes
*--uid*, *--since*, *--until* and *--csv*.

*-s*, *--search* _WORDS_
	With each word in their name.

*--sort* _KEY_, *--reverse*
	By core_hours, energy, runs, runtime, cpu_use, last_start or app.

*-n*, *--limit* _N_, *--count*
	At most so many; only how many there are.

## app NAME

Shows the sums of an application's runs, and how the runs differ. Takes *--uid*,
*--since*, *--until* and *--csv*.

## scaling NAME

Shows speed-up, efficiency and energy by ranks and threads. Takes *--uid* and
*--csv*.

## waste

Ranks applications and users by what their jobs held and left unused. For admins
and readers. Takes *--since*, *--until* and *--csv*.

*--by* core_hours | gpu_hours | energy
	What to rank by.

*-n*, *--limit* _N_
	The rows in each ranking, by default 20.

## model fit FILE

Fits models of runtime and power to a CSV or TSV table.

*--app* _NAME_, *--since* _TIME_
	In place of _FILE_: this application's runs, or only those since then.

*-o*, *--output* _MODEL_
	Write the model to this file.

*--target* _COL_, *--kind* runtime | power | energy
	What to predict, which may be repeated, and what that is if its name does
	not say.

*--cycles* _COL_, *--counters* _COL_,...
	The cycle count, and the other counts.

*--frequency* _COL_, *--duration* _COL_, *--cores* _COL_
	Each row's frequency, the time that it covers, and its cores in use.

*--group* _COL_
	Hold out whole groups, such as workloads, when the error is estimated.

*--form* _FORM_
	auto, mummi, rate, linear, voltage, root, curve, product or per-cycle.

*--no-selection*
	Keep every counter.

*--decimal* point | comma
	The decimal mark, where numbers such as 1,234 leave it open.

## model predict MODEL FILE

Predicts the target for each row of a table. Takes *--decimal* as *fit* does.

*--app* _NAME_
	In place of _MODEL_: the model that the daemon has for this application.

*--target* _NAME_
	Which of several models; by default the first.

## model what-if MODEL

Says what a change would do to runtime, power and energy. Takes *--app* as
*predict* does.

*--change* _COUNTER_=_PERCENT_, *--frequency* _GHZ_, *--cores* _N_
	What changes, for the same work.

*--slowdown* _PERCENT_
	Advise the frequency that takes least energy within this slowdown.

*--from* _INPUT_=_VALUE_
	Start from this, and not from the typical run's.

## model show MODEL

Shows a model's error, ranked counters, terms and trained range. Takes *--app*
as *predict* does.

# THE SITE

## report

Sums the core-hours, GPU-hours, energy and CO2 of a period, beside the period
before. Takes *--uid* and *--csv*.

*--by* account | partition | user | app | node
	What a row is.

*--month* _MONTH_, *--quarter* _QUARTER_, *--year* _YEAR_
	The period: 2026-12, 2026-Q4 or 2026; or this or last.

*--since* _TIME_, *--until* _TIME_
	Any other period. A run that crosses an edge counts by its part inside.

*-n*, *--limit* _N_
	At most so many rows.

## slow-nodes

Lists the nodes that ran the same work slower than their peers. For admins and
readers. Takes *--since*, *--until* and *--csv*.

# THIS NODE

## top

Watches the CPUs and the running jobs. q quits, v swaps the table of CPUs and
their map, and j and k scroll.

*--once*
	Print one frame, as into a pipe.

*-d*, *--delay* _DURATION_
	Between frames, by default 1s.

## status

Shows what the daemon measures, and what that costs.

## doctor

Says what cannot be measured here, why, and the remedy. The exit status is 1 if
the daemon does not answer or cannot store, and 0 for absent hardware.

*--self-test*
	Run known loads as jobs for 16 to 33 s, and check the daemon's figures
	against them. Run it as root on an idle node. The exit status is 1 if a
	check fails.

*--sysfs* _DIR_
	Where the self-test finds the meters' files, if not in _/sys_.

## events list [TEXT] | show NAME | eval NAME EVENT=COUNT...

Lists events, groups and metrics, shows the formula and codes of one, or
computes it from counts. Needs no daemon.

*--pmu* _PMU_
	For another CPU, by libpfm4's name, such as skx.

*--definitions* _FILE_, *--group-dir* _DIR_
	More events from a PAPI CSV file, a vendor's JSON file or a folder, which
	may be repeated; and the folder of the site's groups.

*--all*
	List libpfm4's native events too.

## bandwidth measure | show [FILE] | store FILE

Measures bandwidth and latency between memory nodes and GPUs, and stores them in
the daemon; shows that matrix or one in StarPU's file; or stores a file as this
node's matrix.

*--format* table | json | starpu | starpu-latency, *--output* _FILE_
	How and where to write it.

*--size* _BYTES_
	Copy this much at a time, such as 1G.

*--force*
	Measure although jobs are running.

## pause

Gives the hardware counters back and closes NVIDIA GPUs. For admins.

*--for* _DURATION_
	How long, by default 1h.

## resume

Ends a pause early. For admins.

# DATA

## export

Writes the runs that have ended as JSON Lines, for *import*.

*-o*, *--output* _FILE_
	Write there; with *--state*, add to it.

*--state* _FILE_, *--after* _CURSOR_
	Only what is new since the last export with this file, or since that cursor.

*--format* jsonl | csv, *--csv*
	CSV is for other tools, and cannot be imported.

## import FILE...

Adds other nodes' exports to this database; - is standard input. For admins.

## send

Sends this node's runs to the site. _coretally-send.service_ runs it as root,
where *site* is set in *coretally.conf*(5).

*--once*, *--again*
	Send what is new and exit; or offer every run once more and exit.

*--user* _NAME_
	Whom to become. Only MUNGE credentials are then made as root.

## sql QUERY

Runs one read-only SQL statement; - reads it from standard input. Takes *--csv*.

*--database* _FILE_
	This file, and not the daemon's.

## backup FILE

Copies the database while the daemon runs. Takes *--database* as *sql* does.

*--force*
	Replace _FILE_ if it exists.

## prune

Drops the threads, per-CPU totals, steps, profiles and time lines of old runs,
and frees the space. It cannot be undone. For admins.

*--before* _TIME_
	Of the runs that ended before then. This flag is required.

*--runs*
	Drop the whole runs.

*-n*, *--dry-run*
	Only say what would be dropped.

# ENVIRONMENT

*CORETALLY_SOCKET*
	The daemon's socket, if not _/run/coretally/coretally.sock_.

*CORETALLY_CONFIG*
	The file that names the site, if not _/etc/coretally/coretally.conf_. The
	site is asked where no daemon listens on the usual socket, or with *--site*.

*CORETALLY_TOKEN*
	A reader's token, for *--nodes*, or for the site in place of MUNGE.

*NO_COLOR*
	If not empty, *top* uses no colour.

# EXIT STATUS

0 on success, 1 on failure and 2 on wrong usage. *run* exits as _CMD_ did, or
with 125 for a failure of its own, 126 if _CMD_ cannot be executed and 127 if it
is not found.

# EXAMPLES

Find a job by its name, see why it was slow, and where its time went:

```
coretally jobs --search relax --since 7d
coretally job 4711
coretally profile 4711
```

Measure two ways of running a command, with no scheduler, and compare them:

```
coretally run --tag level=1 --app gzip -- gzip -1 -kf some-file
coretally run --tag level=9 --app gzip -- gzip -9 -kf some-file
coretally compare --app gzip level=1 level=9
```

Write a job's report as one page, to attach to a ticket:

```
coretally job 4711 --html 4711.html
```

As an admin, get last month's use by account for a spreadsheet, and see who left
most of their CPUs idle:

```
coretally report --month last --csv >last-month.csv
coretally waste --since 30d
```

# SEE ALSO

*coretallyd*(8), *coretally-hook*(8), and the manual in
_/usr/share/doc/coretally_, which starts with _user-guide.md_ and
_admin-guide.md_.
