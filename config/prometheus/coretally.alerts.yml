# The alerts on jobs need coretally.rules.yml.
groups:
  - name: coretally-alerts
    rules:
      - alert: CoretallyDown
        expr: up{job="coretally"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "coretallyd on {{ $labels.instance }} does not answer."
      - alert: CoretallyScrapeIsNotAReader
        expr: coretally_build_info unless on (instance) coretally_reader == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} hides its jobs: add the scraper to reader-users."
      - alert: CoretallyNotSampling
        expr: changes(coretally_samples_total[10m]) == 0 and coretally_interval_seconds < 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "coretallyd on {{ $labels.instance }} has stopped taking samples."
      - alert: CoretallyStorageFailing
        expr: coretally_storage_failing == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its database; see coretally status."
      - alert: CoretallyLosingData
        expr: increase(coretally_losses_total{kind=~"dropped_.*"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is losing data: {{ $labels.kind }}."
      - alert: CoretallyOmitsJobs
        expr: coretally_jobs_omitted > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has too many jobs to show, so sums over jobs are short."

      - alert: CoretallyJobLeavesCpusIdle
        expr: job_id:coretally_cpu_utilization:rate5m{scope="system"} < 0.25
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Job {{ $labels.job_id }} of {{ $labels.user }} uses under a quarter of its CPUs."
      - alert: CoretallyJobNodesImbalanced
        expr: |
          job_id:coretally_node_imbalance:ratio{scope="system"} > 1.5
          and job_id:coretally_busy_cpus:rate5m
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Job {{ $labels.job_id }} of {{ $labels.user }} loads its nodes unevenly."
      - alert: CoretallyJobNearMemoryLimit
        expr: job_id:coretally_memory_of_limit:max{scope="system"} > 0.95
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "Job {{ $labels.job_id }} of {{ $labels.user }} has nearly all of its memory in use."
      - alert: CoretallyJobWaitsForStorage
        expr: job_id:coretally_io_wait_per_cpu:rate5m{scope="system"} > 0.5
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Job {{ $labels.job_id }} of {{ $labels.user }} waits for storage half of the time."
      - alert: CoretallyJobRanOutOfMemory
        expr: max by (job_id, user) (coretally_job_outcome{scope="system", outcome="out_of_memory"})
        labels: {severity: info}
        annotations:
          summary: "Job {{ $labels.job_id }} of {{ $labels.user }} ran out of memory."
