/* The subcommands. Each gets its own name as argv[0], parses its flags and returns the exit
 * status: 0, 1 for a failure, 2 for wrong usage. */
#pragma once

int cmd_app(int argc, char **argv);
int cmd_apps(int argc, char **argv);
int cmd_backup(int argc, char **argv);
int cmd_bandwidth(int argc, char **argv);
int cmd_compare(int argc, char **argv);
int cmd_doctor(int argc, char **argv);
int cmd_events(int argc, char **argv);
int cmd_export(int argc, char **argv);
int cmd_import(int argc, char **argv);
int cmd_job(int argc, char **argv);
int cmd_jobs(int argc, char **argv);
int cmd_model(int argc, char **argv);
int cmd_tag(int argc, char **argv);
int cmd_pause(int argc, char **argv);
int cmd_profile(int argc, char **argv);
int cmd_prune(int argc, char **argv);
int cmd_report(int argc, char **argv);
int cmd_resume(int argc, char **argv);
int cmd_run(int argc, char **argv);
int cmd_scaling(int argc, char **argv);
int cmd_send(int argc, char **argv);
int cmd_slow_nodes(int argc, char **argv);
int cmd_sql(int argc, char **argv);
int cmd_status(int argc, char **argv);
int cmd_threads(int argc, char **argv);
int cmd_top(int argc, char **argv);
int cmd_waste(int argc, char **argv);
