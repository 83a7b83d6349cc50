/* A scripted machine: the host_create() of coretallyd-scripted. The JSON file that
 * CORETALLY_SCRIPT names describes it, and is read again whenever it is replaced. Counters advance
 * with the real monotonic clock, so a job's count is exactly its rate times its runtime.
 *
 *   topology       hwloc's synthetic form, an .xml file, or a folder with sys/ and proc/ in it
 *                  ("pack:1 core:4 pu:1"); read only at the start
 *   busy           0 to 1 (1), or by CPU list: {"0-1": 1, "2": 0.5}, where the rest are idle
 *   rates          events a second on a fully busy CPU, by generic name or "TYPE:0xCONFIG"; these
 *                  add to the defaults in scripted.c, and null takes an event away
 *   any_event      true: every other event exists too, at (config % 1000 + 1) million a second
 *   meters         {"TYPE:0xCONFIG": units a second}: events that count whether busy or not
 *   slow_read_ms   so long takes every third read of CPU 0's counters, while the meters count on
 *   counters       hardware events that the kernel accepts in one group (8)
 *   reserved       how many of those are taken, as by the NMI watchdog: a larger group never runs
 *   multiplex      the share of the time that a group with hardware events runs (1)
 *   pmus           {"TYPE": "CPU list"}: a hybrid machine, whose PMUs count on their own CPUs alone
 *   offline        a CPU list; counters that were open there stay frozen for good
 *   denied         true: opening any event fails with EACCES
 *   sys            a folder that stands for /sys, for PMUs, and may hold a `cpuinfo`; read only at
 *                  the start. Without it the CPU is of no known model, whatever the host's is.
 *   wall_offset_s  added to the wall clock
 *
 * scripted_work.h has the keys with which it follows real loads.
 *
 * It has no BPF, and /proc is the real one but for /proc/stat and /proc/cpuinfo. */
#pragma once

#include "collectors/host.h"
