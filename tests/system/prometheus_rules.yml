# For `promtool test rules`.
rule_files:
  - ../../config/prometheus/coretally.rules.yml
  - ../../config/prometheus/coretally.alerts.yml
evaluation_interval: 1m
group_eval_order: [coretally-jobs, coretally-totals, coretally-alerts]

tests:
  - name: a job on two nodes is summed, and its ratios are ratios of sums
    interval: 1m
    input_series:
      - series: 'coretally_job_running{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 1x10
      - series: 'coretally_job_start_time_seconds{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 0x10
      - series: 'coretally_job_runtime_seconds_total{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 0+60x10
      - series: 'coretally_job_cpus{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 4x10
      - series: 'coretally_job_cpu_seconds_total{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 0+180x10
      - series: 'coretally_job_events_total{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system",event="cycles"}'
        values: 0+1800x10
      - series: 'coretally_job_events_total{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system",event="instructions"}'
        values: 0+3000x10
      - series: 'coretally_job_energy_joules_total{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system",domain="package"}'
        values: 0+600x10
      - series: 'coretally_job_running{instance="b",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 1x10
      - series: 'coretally_job_start_time_seconds{instance="b",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 0x10
      - series: 'coretally_job_runtime_seconds_total{instance="b",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 0+60x10
      - series: 'coretally_job_cpus{instance="b",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 4x10
      - series: 'coretally_job_cpu_seconds_total{instance="b",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 0+60x10
      - series: 'coretally_job_events_total{instance="b",job_id="7",run_key="1",app="lmp",user="ann",scope="system",event="cycles"}'
        values: 0+600x10
      - series: 'coretally_job_events_total{instance="b",job_id="7",run_key="1",app="lmp",user="ann",scope="system",event="instructions"}'
        values: 0+600x10
      - series: 'coretally_job_energy_joules_total{instance="b",job_id="7",run_key="1",app="lmp",user="ann",scope="system",domain="package"}'
        values: 0+600x10
    promql_expr_test:
      - expr: round(job_id:coretally_nodes:count, 0.25)
        eval_time: 10m
        exp_samples:
          - {labels: '{job_id="7",user="ann",scope="system"}', value: 2}
      - expr: round(job_id:coretally_runtime_seconds:max, 0.25)
        eval_time: 10m
        exp_samples:
          - {labels: '{job_id="7",user="ann",scope="system"}', value: 600}
      - expr: round(job_id:coretally_cpu_seconds:sum, 0.25)
        eval_time: 10m
        exp_samples:
          - {labels: '{job_id="7",user="ann",scope="system"}', value: 2400}
      - expr: round(job_id:coretally_energy_joules:sum, 0.25)
        eval_time: 10m
        exp_samples:
          - {labels: '{job_id="7",user="ann",scope="system",domain="package"}', value: 12000}
      - expr: round(job_id:coretally_ipc:ratio, 0.25)
        eval_time: 10m
        exp_samples:
          - {labels: '{job_id="7",user="ann",scope="system"}', value: 1.5}
      - expr: round(job_id:coretally_node_imbalance:ratio, 0.25)
        eval_time: 10m
        exp_samples:
          - {labels: '{job_id="7",user="ann",scope="system"}', value: 1.5}
      - expr: round(job_id:coretally_cpu_utilization:rate5m, 0.25)
        eval_time: 10m
        exp_samples:
          - {labels: '{job_id="7",user="ann",scope="system"}', value: 0.5}
      - expr: round(job_id:coretally_power_watts:rate5m, 0.25)
        eval_time: 10m
        exp_samples:
          - {labels: '{job_id="7",user="ann",scope="system",domain="package"}', value: 20}
      - expr: round(app:coretally_jobs_running:count, 0.25)
        eval_time: 10m
        exp_samples:
          - {labels: '{app="lmp"}', value: 1}
      - expr: round(app:coretally_ipc:rate5m, 0.25)
        eval_time: 10m
        exp_samples:
          - {labels: '{app="lmp"}', value: 1.5}
      - expr: round(app:coretally_power_watts:rate5m, 0.25)
        eval_time: 10m
        exp_samples:
          - {labels: '{app="lmp",domain="package"}', value: 20}
      - expr: round(app:coretally_energy_joules:sum1h, 0.25)
        eval_time: 10m
        exp_samples:
          - {labels: '{app="lmp",domain="package"}', value: 12000}

  - name: a job whose app changes is counted once, under the later name
    interval: 1m
    input_series:
      - series: 'coretally_job_running{instance="a",job_id="7",run_key="1",app="tar",user="ann",scope="system"}'
        values: 1x7 stale
      - series: 'coretally_job_start_time_seconds{instance="a",job_id="7",run_key="1",app="tar",user="ann",scope="system"}'
        values: 0x7 stale
      - series: 'coretally_job_runtime_seconds_total{instance="a",job_id="7",run_key="1",app="tar",user="ann",scope="system"}'
        values: 0+60x7 stale
      - series: 'coretally_job_cpu_seconds_total{instance="a",job_id="7",run_key="1",app="tar",user="ann",scope="system"}'
        values: 0+120x7 stale
      - series: 'coretally_job_running{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: _x8 1x2
      - series: 'coretally_job_start_time_seconds{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: _x8 0x2
      - series: 'coretally_job_runtime_seconds_total{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: _x8 480+60x2
      - series: 'coretally_job_cpu_seconds_total{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: _x8 960+120x2
    promql_expr_test:
      - expr: round(job_id:coretally_cpu_seconds:sum, 0.25)
        eval_time: 10m
        exp_samples:
          - {labels: '{job_id="7",user="ann",scope="system"}', value: 1200}
      - expr: round(app:coretally_busy_cpus:rate5m, 0.25)
        eval_time: 10m
        exp_samples:
          - {labels: '{app="lmp"}', value: 2}
      - expr: round(app:coretally_cpu_seconds:sum1h, 0.25)
        eval_time: 10m
        exp_samples:
          - {labels: '{app="lmp"}', value: 1200}

  - name: a requeued job leaves out its earlier runs, on the same node and on another
    interval: 1m
    input_series:
      - series: 'coretally_job_running{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 0x4
      - series: 'coretally_job_start_time_seconds{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 0x4
      - series: 'coretally_job_runtime_seconds_total{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 100x4
      - series: 'coretally_job_cpu_seconds_total{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 1000x4
      - series: 'coretally_job_running{instance="b",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 0x4
      - series: 'coretally_job_start_time_seconds{instance="b",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 0x4
      - series: 'coretally_job_runtime_seconds_total{instance="b",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 100x4
      - series: 'coretally_job_cpu_seconds_total{instance="b",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 1000x4
      - series: 'coretally_job_running{instance="a",job_id="7",run_key="2",app="lmp",user="ann",scope="system"}'
        values: 1x4
      - series: 'coretally_job_start_time_seconds{instance="a",job_id="7",run_key="2",app="lmp",user="ann",scope="system"}'
        values: 300x4
      - series: 'coretally_job_runtime_seconds_total{instance="a",job_id="7",run_key="2",app="lmp",user="ann",scope="system"}'
        values: 0+60x4
      - series: 'coretally_job_cpu_seconds_total{instance="a",job_id="7",run_key="2",app="lmp",user="ann",scope="system"}'
        values: 0+60x4
    promql_expr_test:
      - expr: round(job_id:coretally_nodes:count, 0.25)
        eval_time: 4m
        exp_samples:
          - {labels: '{job_id="7",user="ann",scope="system"}', value: 1}
      - expr: round(job_id:coretally_cpu_seconds:sum, 0.25)
        eval_time: 4m
        exp_samples:
          - {labels: '{job_id="7",user="ann",scope="system"}', value: 240}
      - expr: round(app:coretally_cpu_seconds:sum1h, 0.25)
        eval_time: 4m
        exp_samples:
          - {labels: '{app="lmp"}', value: 2240}

  - name: a user's own job of the same id stays apart, and is not counted twice for its app
    interval: 1m
    input_series:
      - series: 'coretally_job_running{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 1x4
      - series: 'coretally_job_start_time_seconds{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 0x4
      - series: 'coretally_job_runtime_seconds_total{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 0+60x4
      - series: 'coretally_job_cpu_seconds_total{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 0+120x4
      - series: 'coretally_job_running{instance="a",job_id="7",run_key="2",app="lmp",user="ann",scope="user",within="7"}'
        values: 1x4
      - series: 'coretally_job_start_time_seconds{instance="a",job_id="7",run_key="2",app="lmp",user="ann",scope="user",within="7"}'
        values: 5x4
      - series: 'coretally_job_runtime_seconds_total{instance="a",job_id="7",run_key="2",app="lmp",user="ann",scope="user",within="7"}'
        values: 0+60x4
      - series: 'coretally_job_cpu_seconds_total{instance="a",job_id="7",run_key="2",app="lmp",user="ann",scope="user",within="7"}'
        values: 0+60x4
    promql_expr_test:
      - expr: round(job_id:coretally_cpu_seconds:sum, 0.25)
        eval_time: 4m
        exp_samples:
          - {labels: '{job_id="7",user="ann",scope="system"}', value: 480}
          - {labels: '{job_id="7",user="ann",scope="user"}', value: 240}
      - expr: round(app:coretally_busy_cpus:rate5m, 0.25)
        eval_time: 4m
        exp_samples:
          - {labels: '{app="lmp"}', value: 2}

  - name: alerts name the node that is ill, and not the one that is well
    interval: 1m
    input_series:
      - series: 'up{instance="ill",job="coretally"}'
        values: 0x20
      - series: 'up{instance="well",job="coretally"}'
        values: 1x20
      - series: 'coretally_build_info{instance="ill"}'
        values: 1x20
      - series: 'coretally_build_info{instance="well"}'
        values: 1x20
      - series: 'coretally_reader{instance="ill"}'
        values: 0x20
      - series: 'coretally_reader{instance="well"}'
        values: 1x20
      - series: 'coretally_interval_seconds{instance="ill"}'
        values: 1x20
      - series: 'coretally_interval_seconds{instance="well"}'
        values: 1x20
      - series: 'coretally_samples_total{instance="ill"}'
        values: 9x20
      - series: 'coretally_samples_total{instance="well"}'
        values: 0+60x20
      - series: 'coretally_storage_failing{instance="ill"}'
        values: 1x20
      - series: 'coretally_storage_failing{instance="well"}'
        values: 0x20
      - series: 'coretally_losses_total{instance="ill",kind="dropped_runs"}'
        values: 0+1x20
      - series: 'coretally_losses_total{instance="well",kind="dropped_runs"}'
        values: 3x20
      - series: 'coretally_jobs_omitted{instance="ill"}'
        values: 3x20
      - series: 'coretally_jobs_omitted{instance="well"}'
        values: 0x20
    alert_rule_test:
      - alertname: CoretallyOmitsJobs
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning}
            exp_annotations:
              summary: "ill has too many jobs to show, so sums over jobs are short."
      - alertname: CoretallyDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: ill, job: coretally, severity: warning}
            exp_annotations:
              summary: "coretallyd on ill does not answer."
      - alertname: CoretallyScrapeIsNotAReader
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning}
            exp_annotations:
              summary: "ill hides its jobs: add the scraper to reader-users."
      - alertname: CoretallyNotSampling
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning}
            exp_annotations:
              summary: "coretallyd on ill has stopped taking samples."
      - alertname: CoretallyStorageFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: ill, severity: critical}
            exp_annotations:
              summary: "ill cannot write its database; see coretally status."
      - alertname: CoretallyLosingData
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: ill, kind: dropped_runs, severity: critical}
            exp_annotations:
              summary: "ill is losing data: dropped_runs."

  - name: alerts name the job that wastes its nodes
    interval: 1m
    input_series:
      - series: 'coretally_job_running{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 1x40
      - series: 'coretally_job_start_time_seconds{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 0x40
      - series: 'coretally_job_runtime_seconds_total{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 0+60x40
      - series: 'coretally_job_cpus{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 4x40
      - series: 'coretally_job_cpu_seconds_total{instance="a",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 0+60x40
      - series: 'coretally_job_running{instance="b",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 1x40
      - series: 'coretally_job_start_time_seconds{instance="b",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 0x40
      - series: 'coretally_job_runtime_seconds_total{instance="b",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 0+60x40
      - series: 'coretally_job_cpus{instance="b",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 4x40
      - series: 'coretally_job_cpu_seconds_total{instance="b",job_id="7",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 0+0x40
      - series: 'coretally_job_running{instance="c",job_id="8",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 1x40
      - series: 'coretally_job_start_time_seconds{instance="c",job_id="8",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 0x40
      - series: 'coretally_job_runtime_seconds_total{instance="c",job_id="8",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 0+60x40
      - series: 'coretally_job_cpus{instance="c",job_id="8",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 4x40
      - series: 'coretally_job_cpu_seconds_total{instance="c",job_id="8",run_key="1",app="lmp",user="ann",scope="system"}'
        values: 0+240x40
    alert_rule_test:
      - alertname: CoretallyJobLeavesCpusIdle
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job_id: "7", user: ann, scope: system, severity: info}
            exp_annotations:
              summary: "Job 7 of ann uses under a quarter of its CPUs."
      - alertname: CoretallyJobNodesImbalanced
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job_id: "7", user: ann, scope: system, severity: info}
            exp_annotations:
              summary: "Job 7 of ann loads its nodes unevenly."
