# Figures for each job and each application, across nodes, for Prometheus and for vmalert.
# A job is (job_id, user, scope); its part on one node is a run, (instance, run_key).
groups:
  - name: coretally-jobs
    rules:
      # A run leaves /metrics minutes after its end, while its job may go on elsewhere for days.
      # So each of these rules reads its own output, and keeps a run's last value for as long as
      # any node shows the job. The hour bridges failed scrapes and restarts of the engine.
      - record: run:coretally_runtime_seconds:last
        expr: |
          max by (instance, run_key, job_id, user, scope) (coretally_job_runtime_seconds_total)
          or on (instance, run_key) (
            topk by (instance, run_key) (1, max by (instance, run_key, job_id, user, scope) (
              last_over_time(run:coretally_runtime_seconds:last[1h])))
            and on (job_id, user, scope) coretally_job_running
            unless on (instance, job_id, user, scope) coretally_job_running)
      - record: run:coretally_start_time_seconds:last
        expr: |
          (max by (instance, run_key, job_id, user, scope) (coretally_job_start_time_seconds)
            or max by (instance, run_key, job_id, user, scope) (
              last_over_time(run:coretally_start_time_seconds:last[1h])))
          and on (instance, run_key, job_id, user, scope) run:coretally_runtime_seconds:last
      - record: run:coretally_cpu_seconds:last
        expr: |
          (max by (instance, run_key, job_id, user, scope) (coretally_job_cpu_seconds_total)
            or max by (instance, run_key, job_id, user, scope) (
              last_over_time(run:coretally_cpu_seconds:last[1h])))
          and on (instance, run_key, job_id, user, scope) run:coretally_runtime_seconds:last
      - record: run:coretally_events:last
        expr: |
          (max by (instance, run_key, job_id, user, scope, event) (coretally_job_events_total)
            or max by (instance, run_key, job_id, user, scope, event) (
              last_over_time(run:coretally_events:last[1h])))
          and on (instance, run_key, job_id, user, scope) run:coretally_runtime_seconds:last
      - record: run:coretally_energy_joules:last
        expr: |
          (max by (instance, run_key, job_id, user, scope, domain) (coretally_job_energy_joules_total)
            or max by (instance, run_key, job_id, user, scope, domain) (
              last_over_time(run:coretally_energy_joules:last[1h])))
          and on (instance, run_key, job_id, user, scope) run:coretally_runtime_seconds:last

      # Ids come back, as when a job is requeued. A later run of an id on a node replaces the earlier.
      - record: run:coretally_latest:start_time_seconds
        expr: topk by (instance, job_id, user, scope) (1, run:coretally_start_time_seconds:last)
      # The job started with the earliest of the runs that were still going when the newest began.
      # Runs that had ended by then belong to an earlier job of that id. A run counts as lasting at
      # least a minute, since the nodes of a short job may start and end one after another.
      - record: job_id:coretally_start_time_seconds:min
        expr: |
          min by (job_id, user, scope) (run:coretally_latest:start_time_seconds
            unless on (instance, run_key) (
              (run:coretally_latest:start_time_seconds + clamp_min(run:coretally_runtime_seconds:last, 60))
                < on (job_id, user, scope) group_left ()
                  max by (job_id, user, scope) (run:coretally_latest:start_time_seconds)
              unless on (instance, run_key) coretally_job_running == 1))
      - record: run:coretally_current:start_time_seconds
        expr: |
          run:coretally_latest:start_time_seconds
          unless on (instance, run_key) (
            (run:coretally_latest:start_time_seconds + clamp_min(run:coretally_runtime_seconds:last, 60))
              < on (job_id, user, scope) group_left () job_id:coretally_start_time_seconds:min)

      - record: job_id:coretally_nodes:count
        expr: count by (job_id, user, scope) (run:coretally_current:start_time_seconds)
      - record: job_id:coretally_runtime_seconds:max
        expr: |
          max by (job_id, user, scope) (run:coretally_runtime_seconds:last
            and on (instance, run_key) run:coretally_current:start_time_seconds)
      - record: job_id:coretally_cpu_seconds:sum
        expr: |
          sum by (job_id, user, scope) (run:coretally_cpu_seconds:last
            and on (instance, run_key) run:coretally_current:start_time_seconds)
      - record: job_id:coretally_events:sum
        expr: |
          sum by (job_id, user, scope, event) (run:coretally_events:last
            and on (instance, run_key) run:coretally_current:start_time_seconds)
      - record: job_id:coretally_energy_joules:sum
        expr: |
          sum by (job_id, user, scope, domain) (run:coretally_energy_joules:last
            and on (instance, run_key) run:coretally_current:start_time_seconds)

      # The share of the job's nodes that those sums include: a node may lack a meter or an event.
      - record: job_id:coretally_events_coverage:ratio
        expr: |
          count by (job_id, user, scope, event) (run:coretally_events:last
            and on (instance, run_key) run:coretally_current:start_time_seconds)
          / ignoring (event) group_left () job_id:coretally_nodes:count
      - record: job_id:coretally_energy_coverage:ratio
        expr: |
          count by (job_id, user, scope, domain) (run:coretally_energy_joules:last
            and on (instance, run_key) run:coretally_current:start_time_seconds)
          / ignoring (domain) group_left () job_id:coretally_nodes:count

      # Over the runs that counted both events.
      - record: job_id:coretally_ipc:ratio
        expr: |
          sum by (job_id, user, scope) (run:coretally_events:last{event="instructions"}
            and ignoring (event) run:coretally_events:last{event="cycles"}
            and on (instance, run_key) run:coretally_current:start_time_seconds)
          / (sum by (job_id, user, scope) (run:coretally_events:last{event="cycles"}
            and ignoring (event) run:coretally_events:last{event="instructions"}
            and on (instance, run_key) run:coretally_current:start_time_seconds) > 0)
      # The busiest node's CPU time over the mean, as in a run's node_imbalance.
      - record: job_id:coretally_node_imbalance:ratio
        expr: |
          max by (job_id, user, scope) (run:coretally_cpu_seconds:last
            and on (instance, run_key) run:coretally_current:start_time_seconds)
          / (avg by (job_id, user, scope) (run:coretally_cpu_seconds:last
            and on (instance, run_key) run:coretally_current:start_time_seconds) > 0)

      # Rates are taken against the run's own clock, so they are right for a run that is younger
      # than the window, and for one whose app label has just changed.
      - record: run:coretally_busy_cpus:rate5m
        expr: |
          rate(coretally_job_cpu_seconds_total[5m])
            / (rate(coretally_job_runtime_seconds_total[5m]) > 0)
          and coretally_job_running == 1
      - record: run:coretally_power_watts:rate5m
        expr: |
          rate(coretally_job_energy_joules_total[5m])
            / ignoring (domain) group_left () (rate(coretally_job_runtime_seconds_total[5m]) > 0)
          and ignoring (domain) coretally_job_running == 1
      - record: run:coretally_events:rate5m
        expr: |
          rate(coretally_job_events_total[5m])
            / ignoring (event) group_left () (rate(coretally_job_runtime_seconds_total[5m]) > 0)
          and ignoring (event) coretally_job_running == 1
      - record: run:coretally_read_bytes:rate5m
        expr: |
          rate(coretally_job_read_bytes_total[5m])
            / (rate(coretally_job_runtime_seconds_total[5m]) > 0)
          and coretally_job_running == 1
      - record: run:coretally_written_bytes:rate5m
        expr: |
          rate(coretally_job_written_bytes_total[5m])
            / (rate(coretally_job_runtime_seconds_total[5m]) > 0)
          and coretally_job_running == 1
      - record: run:coretally_io_wait:rate5m
        expr: |
          rate(coretally_job_io_wait_seconds_total[5m])
            / (rate(coretally_job_runtime_seconds_total[5m]) > 0)
          and coretally_job_running == 1

      - record: job_id:coretally_busy_cpus:rate5m
        expr: sum by (job_id, user, scope) (run:coretally_busy_cpus:rate5m)
      - record: job_id:coretally_cpu_utilization:rate5m
        expr: |
          sum by (job_id, user, scope) (run:coretally_busy_cpus:rate5m and coretally_job_cpus)
          / sum by (job_id, user, scope) (coretally_job_cpus > 0 and run:coretally_busy_cpus:rate5m)
      - record: job_id:coretally_power_watts:rate5m
        expr: sum by (job_id, user, scope, domain) (run:coretally_power_watts:rate5m)
      - record: job_id:coretally_read_bytes:rate5m
        expr: sum by (job_id, user, scope) (run:coretally_read_bytes:rate5m)
      - record: job_id:coretally_written_bytes:rate5m
        expr: sum by (job_id, user, scope) (run:coretally_written_bytes:rate5m)
      # Threads that are blocked on storage, for each CPU that the job was given.
      - record: job_id:coretally_io_wait_per_cpu:rate5m
        expr: |
          sum by (job_id, user, scope) (run:coretally_io_wait:rate5m and coretally_job_cpus)
          / sum by (job_id, user, scope) (coretally_job_cpus > 0 and run:coretally_io_wait:rate5m)
      - record: job_id:coretally_memory_bytes:sum
        expr: sum by (job_id, user, scope) (coretally_job_memory_bytes and coretally_job_running == 1)
      # The limit is on each node, so the fullest one decides.
      - record: job_id:coretally_memory_of_limit:max
        expr: |
          max by (job_id, user, scope) (coretally_job_memory_bytes / (coretally_job_memory_limit_bytes > 0)
            and coretally_job_running == 1)

      # The scheduler's running jobs. A run can have two such series for a moment, as a hook names it.
      - record: run:coretally_account:info
        expr: |
          topk by (instance, run_key) (1, max by (instance, run_key, account, partition) (
            coretally_job_info{scope="system", within=""} and on (instance, run_key) coretally_job_running == 1))
      - record: account_partition:coretally_cpus:sum
        expr: |
          sum by (account, partition) (
            coretally_job_cpus * on (instance, run_key) group_left (account, partition) run:coretally_account:info)
      - record: account_partition:coretally_busy_cpus:rate5m
        expr: |
          sum by (account, partition) (run:coretally_busy_cpus:rate5m
            * on (instance, run_key) group_left (account, partition) run:coretally_account:info)
      - record: account_partition:coretally_power_watts:rate5m
        expr: |
          sum by (account, partition, domain) (run:coretally_power_watts:rate5m
            * on (instance, run_key) group_left (account, partition) run:coretally_account:info)

      # A run that is `within` another job is already in that job's figures.
      - record: app:coretally_jobs_running:count
        expr: |
          count by (app) (
            count by (app, job_id, user, scope) (coretally_job_running{within=""} == 1))
      - record: app:coretally_busy_cpus:rate5m
        expr: sum by (app) (run:coretally_busy_cpus:rate5m{within=""})
      - record: app:coretally_power_watts:rate5m
        expr: sum by (app, domain) (run:coretally_power_watts:rate5m{within=""})
      - record: app:coretally_events:rate5m
        expr: sum by (app, event) (run:coretally_events:rate5m{within=""})
      - record: app:coretally_ipc:rate5m
        expr: |
          sum by (app) (run:coretally_events:rate5m{event="instructions", within=""}
            and ignoring (event) run:coretally_events:rate5m{event="cycles"})
          / (sum by (app) (run:coretally_events:rate5m{event="cycles", within=""}
            and ignoring (event) run:coretally_events:rate5m{event="instructions"}) > 0)

  # The whole totals of the runs seen in the last hour. A run whose app changed has a series under
  # each name; the highest is the latest.
  - name: coretally-totals
    interval: 2m
    rules:
      - record: app:coretally_cpu_seconds:sum1h
        expr: |
          sum by (app) (topk by (instance, run_key) (1,
            max_over_time(coretally_job_cpu_seconds_total{within=""}[1h])))
      - record: app:coretally_energy_joules:sum1h
        expr: |
          sum by (app, domain) (topk by (instance, run_key, domain) (1,
            max_over_time(coretally_job_energy_joules_total{within=""}[1h])))
      # A job whose nodes ended in different ways counts once for each way.
      - record: outcome:coretally_jobs:count1h
        expr: |
          count by (outcome) (count by (job_id, user, outcome) (
            max_over_time(coretally_job_outcome{scope="system", within=""}[1h])))
