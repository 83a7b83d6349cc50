coretallyd(8)

# NAME

coretallyd - record per-core counters and energy for each job

# SYNOPSIS

*coretallyd* [*--config* _FILE_] [*--check*] [*--*_KEY_ _VALUE_]...

# DESCRIPTION

*coretallyd* samples each CPU's counters and the node's energy meters, charges
them to jobs, keeps them in SQLite and serves them over HTTP, on a Unix socket
and on loopback. It learns of jobs from their cgroups, from *coretally-hook*(8)
and from *coretally run*. It stays in the foreground and logs to standard error.

Where a source is absent or not permitted, the rest carry on. *coretally doctor*
says what is missing, why, and the remedy.

# OPTIONS

*--config* _FILE_
	Read this file instead of _/etc/coretally/coretally.conf_.

*--check*
	Validate the configuration and exit.

*--*_KEY_ _VALUE_
	Override any key of *coretally.conf*(5).

*--help*, *--version*
	Show the flags with their defaults, or the version.

# SIGNALS

*SIGHUP* reloads the configuration. *SIGTERM* and *SIGINT* store what has been
measured and stop the daemon; running jobs carry on when it starts again.

# FILES

_coretally-symbols_
	A program beside *coretallyd*, which it starts to read the functions of a
	job's executable or library, with that user's rights.

_/etc/coretally/coretally.conf_
	The configuration.

_/var/lib/coretally/coretally.db_
	The database.

_/run/coretally/coretally.sock_
	The socket. Hooks leave events in _coretally.sock.spool_ beside it.

# SEE ALSO

*coretally*(1), *coretally.conf*(5), *coretally-hook*(8), and the manual in
_/usr/share/doc/coretally_.
