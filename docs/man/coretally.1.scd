coretally(1)

# NAME

coretally - show the counters, energy and efficiency of jobs

# SYNOPSIS

*coretally* [*--socket* _PATH_] [*--json*] _COMMAND_ [_FLAG_...]

# DESCRIPTION

*coretally* asks *coretallyd*(8) what jobs and applications did. Admins see all
jobs, and other users their own. A figure that was not measured is shown as -,
and as null in JSON. *coretally* _COMMAND_ *--help* lists a command's flags.

# COMMANDS

*run* [*--app* _NAME_] [*--output* _FILE_] *--* _CMD_...
	Run a command as a job, and report on standard error or to _FILE_.

*jobs* [*--search* _WORDS_] [*--sort* _KEY_] [*--reverse*] [*--count*]
	List runs, newest first. *--app*, *--user*, *--account*, *--partition*,
	*--host*, *--state*, *--outcome*, *--since* and *--until* narrow the list.

*job* _ID_ [*--cpus* | *--series* | *--html* _FILE_ | *--nodes* _LIST_]
	Show a job's verdict, findings and figures, on this node or across its
	nodes, and the *#SBATCH* lines that would correct its request. _ID_ may be
	as in 100\_4, 100+1 or 123[4], and an array's own id shows all its tasks.
	*--cluster* chooses where several clusters have the id.

*tag* [*--job* _ID_] _KEY_=_VALUE_...
	Tag the job that this command runs in, or a running job of yours on this
	node. Its other tags stay, and _KEY_= takes one away.

*threads* _ID_ [*--by-core*]
	Show where a job's threads ran.

*profile* _ID_ | *--app* _NAME_ | *--all* [*--speedscope*] [*--nodes* _LIST_]
	Show where CPU time went: by category, function, library, rank and time.

*compare* [*--app* _NAME_] _A_ _B_
	Show what changed between two jobs; or, for an application, between two
	tags (_KEY_=_VALUE_) or two periods (_SINCE_.._UNTIL_).

*apps*, *app* _NAME_
	Show the totals of all applications, the most core-hours first, or of one.
	*apps* takes *--search*, *--sort*, *--reverse*, *--count* and *--limit*.

*scaling* _NAME_
	Show speed-up, efficiency and energy by ranks and threads.

*waste* [*--by* core_hours | gpu_hours | energy]
	Rank applications and users by what they held and left unused.

*report*
	Sum the core-hours, GPU-hours, energy and CO2 of a period, by account,
	partition, user, application or node.

*slow-nodes*
	List the nodes that are slower than their peers.

*model* *fit* | *predict* | *what-if* | *show*
	Fit, use and inspect models of runtime and power.

*top*
	Watch the CPUs and the running jobs.

*status*, *doctor*
	Show the daemon's state; say what cannot be measured, and the remedy.

*doctor* *--self-test* [*--sysfs* _DIR_]
	Run known loads as jobs for 16 to 33 s, and check the daemon's CPU time,
	counters, memory and energy against them. Run it as root on an idle node.
	Each check is pass, FAIL or cannot check, and the status is 1 if any fails.
	_DIR_ is where the meters' files are, if not _/sys_.

*events* *list* | *show* | *eval*
	List, explain and evaluate events.

*bandwidth* *measure* | *show*
	Measure or show bandwidth and latency between memory nodes.

*pause* [*--for* _DURATION_], *resume*
	Give the hardware counters and NVIDIA GPUs back, and take them again.

*export*, *import* _FILE_...
	Move runs to a site-wide database.

*send* [*--once* | *--again*] [*--user* _NAME_]
	Send this node's runs to the site. _coretally-send.service_ runs it where
	*site* is set in *coretally.conf*(5).

*sql* _QUERY_, *backup* _FILE_
	Query or copy the daemon's database, or the one given with *--database*.

*prune* *--before* _TIME_ [*--runs*] [*--dry-run*]
	Drop the threads, per-CPU totals and steps of the runs that ended before a
	date or longer ago than an age such as 90d, or with *--runs* the whole runs.

# ENVIRONMENT

*CORETALLY_SOCKET*
	The daemon's socket, if not _/run/coretally/coretally.sock_.

*CORETALLY_CONFIG*
	The file that names the site, if not _/etc/coretally/coretally.conf_. The
	site is asked where no daemon listens on the usual socket, or with *--site*.

*CORETALLY_TOKEN*
	A reader's token, for *job --nodes*, or for the site in place of MUNGE.

*NO_COLOR*
	If not empty, *top* uses no colour.

# EXIT STATUS

0 on success, 1 on failure and 2 on wrong usage. *run* exits as _CMD_ did, or
with 125 for a failure of its own, 126 if _CMD_ cannot be executed and 127 if it
is not found.

# SEE ALSO

*coretallyd*(8), *coretally-hook*(8), and _cli.md_ and _cluster.md_ in the
manual, _/usr/share/doc/coretally_.
