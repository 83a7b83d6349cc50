coretally.conf(5)

# NAME

coretally.conf - the configuration of coretallyd

# SYNOPSIS

_/etc/coretally/coretally.conf_

# DESCRIPTION

An INI file of _key_ = _value_ lines. Every key is optional, and is also a flag
of *coretallyd*(8). Durations are written as 100ms, 1s, 24h or 14d, sizes as
500M or 1G, and lists with commas. *coretallyd --check* validates the file.

The installed file shows each key with its default, and _configuration.md_ in
the manual explains them.

# KEYS

*interval*, *events*, *definitions*, *group-dir*
	How often to sample, what to count, and where more events are defined.

*sysfs*, *idle-power*
	Where energy meters are, and the power of idle packages.

*profile*, *profile-categories*
	Whether jobs are profiled by function, and the site's own patterns for the
	categories of code.

*carbon-intensity*
	Grams of CO2 for each kWh, for reports.

*idle-gpus*
	Whether idle GPUs are left alone, so that they can be reset, or read.

*cgroup-root*, *cgroup-owners*, *job-pattern*, *attribution*, *reserved-cpus*, *job-pause*
	How jobs are found and charged, and whether one may take the PMU, by asking
	or by starting a profiler.

*database*, *keep-full*, *keep-minutes*, *max-size*
	Where samples are kept, and for how long.

*keep-free*, *user-quota*
	The free space below which only the scheduler's runs are stored, and the
	disk that each user's own runs may take in a day.

*socket*, *listen*, *allowed-hosts*
	Where the daemon answers.

*token-file*, *tls-certificate*, *tls-key*
	What listening beyond loopback needs.

*user*, *admin-users*, *admin-group*, *reader-users*
	Whom the daemon runs as, who may change anything, and who may see all.

*proxy-users*, *proxy-token-file*
	The authenticating proxy whose X-Forwarded-User header is believed.

*site*, *site-certificate*, *send-interval*, *munge-socket*
	The site to which a node sends its runs, and which a login node asks.

*role*, *node-users*, *node-token-file*, *node-names*, *node-timeout*
	Whether this daemon is a site, which nodes it believes, and how long it
	waits for a silent one.

# EXAMPLE

```
interval = 500ms
events = cycles,instructions,cache-misses
reader-users = prometheus
```

# SEE ALSO

*coretallyd*(8), and the manual in _/usr/share/doc/coretally_.
