coretally-hook(8)

# NAME

coretally-hook - tell coretallyd that a job starts or ends

# SYNOPSIS

*coretally-hook* *start*|*end* [_FLAG_...]

# DESCRIPTION

A scheduler runs *coretally-hook* in its prolog and epilog. What the flags leave
out comes from the environment of Slurm, OpenPBS, LSF, Flux or Grid Engine.

An event that the daemon does not take at once waits in the folder
_SOCKET_*.spool*, and the daemon replays it with its true time.

# OPTIONS

*--id* _ID_, *--uid* _N_, *--user* _NAME_, *--name* _TEXT_, *--app* _NAME_
	The job, its owner, its name and its application.

*--account* _NAME_, *--partition* _NAME_, *--qos* _NAME_, *--cluster* _NAME_
	The job as its scheduler knows it.

*--memory-limit* _SIZE_, *--time-limit* _TIME_
	What it was given, such as 4G on this node, and 90m or 1:30:00.

*--ranks* _N_, *--threads* _N_, *--nodes* _N_, *--tag* _KEY_=_VALUE_
	Its size, and tags that keep problem sizes apart.

*--cpus* _LIST_, *--cpu-count* _N_, *--cgroup* _DIR_, *--pid* _N_, *--alias* _NAME_
	At the start: where to find it.

*--pause*
	At the start: the job wants the PMU for itself. The word *coretally=off* in
	a Slurm job's comment says the same.

*--exit-code* _N_
	At the end: how it exited.

*--outcome* _NAME_
	At the end: *timeout*, *cancelled*, *requeued*, *out_of_memory* or *killed*,
	where the scheduler ended it.

*--report-dir* _DIR_
	At the end: leave a text report there that only the owner can read. No user
	may be able to write to _DIR_ or above it, and its path may hold no link.

*--socket* _PATH_
	The daemon's socket. The default is *$CORETALLY_SOCKET*, or else
	_/run/coretally/coretally.sock_.

*--strict*
	Let failures show in the exit status.

*--help*, *--version*
	Show the flags, or the version.

# EXIT STATUS

0, within a second, whatever happens. With *--strict*, 1 if the daemon did not
take the event and 2 on wrong usage.

# SEE ALSO

*coretallyd*(8), and _schedulers.md_ and _cli.md_ in the manual,
_/usr/share/doc/coretally_.
