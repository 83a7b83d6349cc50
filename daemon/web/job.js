// One run: findings, figures, time series, per-core totals and thread placement.
"use strict";

function findingsCard(run) {
  const evidence = (figures) =>
    joined(Object.entries(figures).map(([name, value]) => measured(value) && `${name} ${show.number(value)}`));
  return card("Findings",
    run.findings.length === 0 && note("None, in what was measured."),
    run.findings.map((finding) => el("div.finding",
      el("h3", finding.code), el("p", finding.message), el("p", el("b", "What to do: "), finding.advice),
      note(evidence(finding.evidence ?? {})))));
}

// Of a run or an application.
const totalTiles = (totals, why) => [
  { label: "CPU time", value: totals.cpu_s, format: show.duration, reason: why.otherwise, lack: lacks(totals, "cpu_s"),
    detail: measured(totals.metrics.cpu_utilization) && `${show.percent(totals.metrics.cpu_utilization)} of the CPUs given` },
  { label: "Instructions per cycle", value: totals.metrics.ipc, format: show.fixed, reason: why.event("instructions"),
    detail: measured(totals.metrics.frequency_ghz) && `at ${show.gigahertz(totals.metrics.frequency_ghz)}` },
  { label: "Energy", value: totals.energy_total_j, format: show.joules, reason: why.energy, lack: lacks(totals, "energy_total_j"),
    detail: joined([domainsOf(totals), totals.energy_method]) },
  { label: "Mean power", value: totals.power_total_w, format: show.watts, reason: why.energy },
];

function countersCard(totals, why) {
  const names = Object.keys(totals.counters);
  const counted = names.filter((name) => measured(totals.counters[name]));
  const missing = groupBy(names.filter((name) => !counted.includes(name)), why.event);
  const metrics = Object.entries(totals.metrics).filter(([, value]) => measured(value));
  return el("div.columns",
    card("Counters", names.length === 0 && notMeasured("Counters", why.otherwise),
      counted.length > 0 && table([
        { title: "Event", value: (name) => name },
        { title: "Count", value: (name) => totals.counters[name], format: show.number },
        { title: "Per cycle", value: (name) => totals.per_cycle[name], format: show.number },
        { title: "Coverage", value: (name) => totals.coverage[name], format: show.percent },
      ], counted),
      [...missing].map(([reason, some]) => notMeasured(some.join(", "), reason))),
    metrics.length > 0 && card("Metrics", table([
      { title: "Metric", value: ([name]) => name }, { title: "Value", value: ([, value]) => value, format: show.number },
    ], metrics)));
}

function seriesCard(run, series, why) {
  if (!series.points?.length) return card("Over time", notMeasured("Time series", series.error ?? series.reason));
  const start = Date.parse(run.start);
  const elapsed = (point) => (Date.parse(point.time) - start) / 1000;
  const time = timeAxis(greatest(series.points.map(elapsed)));
  function line(label, value) {
    const points = [];
    for (const point of series.points) {
      const x = elapsed(point);
      if (x - points.at(-1)?.x > 2.5 * Math.max(series.step_s, point.span_s)) points.push({ x, y: null });
      points.push({ x, y: value(point) ?? null });
    }
    return { label, points };
  }
  const plots = [
    ["CPUs busy", show.number, why.otherwise, [line("busy", (point) => quotient(point.cpu_s, point.span_s))]],
    ["Instructions per cycle", show.fixed, why.event("instructions"), [line("IPC", (point) => point.metrics.ipc)]],
    ["Power", show.watts, why.energy,
      Object.entries(DOMAINS).map(([domain, label]) => line(label, (point) => point.power_w[domain]))],
    ...Object.keys(run.counters).filter((name) => measured(run.counters[name]))
      .map((name) => [`${name} per second`, show.number, why.otherwise, [line(name, (point) => point.rates[name])]]),
  ].map(([title, format, reason, lines]) =>
    ({ title, format, reason, lines: lines.filter(({ points }) => points.some(({ y }) => measured(y))) }));
  return card("Over time",
    el("div.plots", plots.filter(({ lines }) => lines.length)
      .map(({ title, lines, format }) => plot(title, lines, time, { format }))),
    plots.filter(({ lines }) => !lines.length).map(({ title, reason }) => notMeasured(title, reason)),
    series.reason !== run.reason && series.reason && note(series.reason));
}

function coresCard(run, { cpus, error, reason }, why, query) {
  if (!cpus?.length) return card("By core", notMeasured("Per-core totals", error ?? reason));
  const measures = cpuMeasures(why, [
    ["energy", { title: "Energy", value: (cpu) => allDomains(cpu.energy_j), format: show.joules, reason: why.energy }],
    ...Object.keys(run.counters).map((name) =>
      [`event:${name}`, { title: name, value: (cpu) => cpu.counters[name], format: show.number, reason: why.event(name) }]),
  ]);
  const columns = [
    { title: "CPU", value: cpuLabel }, { title: "CPU time", value: (cpu) => cpu.cpu_s, format: show.duration },
    ...figureColumns(why).map((column) => ({ ...column, reason: null })),
    ...Object.keys(run.counters).map((name) => ({ title: name, value: (cpu) => cpu.counters[name], format: show.number })),
  ];
  return card("By core",
    measureMap(cpus, measures, query, (cpu) => measured(cpu.cpu_s) && `${show.duration(cpu.cpu_s)} of CPU time`),
    table(columns, cpus, 8));
}

const threadName = (thread) => (thread.tid ? `${thread.name} (${thread.tid})` : "all other threads");

// The largest shares, as coloured labels.
function shares(parts, label) {
  const sorted = parts.filter((part) => measured(part.percent)).sort((a, b) => b.cpu_s - a.cpu_s);
  return el("span",
    sorted.slice(0, 6).map((part) =>
      heat(el("span.share", `${label(part)}: ${show.percent(part.percent / 100)}`), part.percent / 100)),
    sorted.length > 6 && el("span.faint", `and ${sorted.length - 6} more`));
}

function threadsCard(answer, query) {
  if (!answer.threads?.length) return card("Threads", notMeasured("Thread placement", answer.error ?? answer.reason));
  const figure = (label, value, format) => measured(value) && `${label} ${format(value)}`;
  const cpuTime = { title: "CPU time", value: (row) => row.cpu_s, format: show.duration };
  const byThread = () => table([
    { title: "Process", value: (thread) => thread.pid || null }, { title: "Thread", value: threadName }, cpuTime,
    { title: "Waited", value: (thread) => thread.wait_s, format: show.duration },
    { title: "Where it ran", value: (thread) => shares(thread.cpus, cpuLabel), wide: true },
  ], [...answer.threads].sort((a, b) => b.cpu_s - a.cpu_s), 16);
  const byCore = () => table([
    { title: "CPU", value: cpuLabel }, cpuTime,
    { title: "Threads, with the share of each one's time", wide: true,
      value: (cpu) => (cpu.threads.length ? shares(cpu.threads, threadName) : el("span.faint", "unused")) },
  ], answer.cores.flatMap((core) => core.cpus.map((cpu) => ({ ...core, ...cpu })))
    .filter((cpu) => cpu.given !== false || cpu.threads.length), 16);
  return card("Threads",
    el("div.row",
      menu("By", [["thread", "thread"], ["core", "core"]], query.by, (by) => goTo({ by })),
      el("span.faint", joined([
        figure("active threads", answer.active_threads, show.number), figure("imbalance", answer.imbalance, show.fixed),
        figure("affinity stability", answer.affinity_stability, show.percent),
        ...answer.memory.map(({ numa, bytes }) => figure(`memory on NUMA ${numa}:`, bytes, show.bytes)),
      ]))),
    query.by === "core" ? byCore() : byThread());
}

const stepsCard = (run) =>
  run.steps?.length > 0 && card("Steps", table([
    { title: "Step", value: (step) => step.name }, { title: "Application", value: (step) => step.app },
    { title: "Start", value: (step) => step.start && show.time(step.start) },
    { title: "Runtime", value: (step) => step.end && (Date.parse(step.end) - Date.parse(step.start)) / 1000, format: show.duration },
    { title: "CPU time", value: (step) => step.cpu_s, format: show.duration },
  ], run.steps, 10));

const nodesCard = (run, why) =>
  card("Nodes",
    note(measured(run.node_imbalance) && `The busiest node worked ${show.fixed(run.node_imbalance)} times the mean. `,
      !report && "Choose a node for its cores and threads."),
    table([
      { title: "Node", value: (node) => link(node.host, "jobs", run.id, { ...whichRun(run), host: node.host }) },
      { title: "State", value: outcome },
      { title: "Runtime", value: (node) => node.runtime_s, format: show.duration },
      { title: "CPU time", value: (node) => node.cpu_s, format: show.duration, total: "cpu_s" }, ...figureColumns(why),
    ], run.per_node, 16));

// `answers` holds those of the job's routes, and the daemon's status and events.
function jobReport(answers, query) {
  const { run } = answers;
  const why = reasons(answers, run);
  const facts = [
    appLink(run.app), run.name, owner(run), outcome(run), `started ${show.time(run.start)}`,
    run.per_node ? coveredNodes(run) || show.several(run.per_node.length, "node") : joined([run.host, coveredNodes(run)]),
    run.cpus && `CPUs ${run.cpus}`, configuration(run), show.tags(run.tags),
    run.within && ["within job ", link(run.within, "jobs", run.within, { uid: run.within_scope })],
  ];
  return {
    title: `Job ${run.id}`, refresh_s: run.state === "running" && 5,
    content: [
      heading(`Job ${run.id}${run.run > 1 ? `, run ${run.run}` : ""}`, ...facts),
      run.limits && el("p.warn", `Some totals are short: ${run.limits}`),
      findingsCard(run),
      tiles({ label: "Runtime", value: run.runtime_s, format: show.duration, reason: why.otherwise },
        ...totalTiles(run, why),
        { label: "Peak memory", value: run.peak_memory_bytes, format: show.bytes, lack: lacks(run, "peak_memory_bytes"),
          reason: why.local ? "its cgroup or processes were not known" : why.otherwise },
        run.gpus > 0 && { label: "GPU use", value: run.gpu_utilization, format: show.percent, detail: show.several(run.gpus, "GPU") }),
      run.per_node ? nodesCard(run, why)
        : [seriesCard(run, answers.series, why), coresCard(run, answers.cpus, why, query), threadsCard(answers.threads, query)],
      stepsCard(run), countersCard(run, why),
      run.pruned && note("Its threads, per-CPU totals and steps were pruned."),
      run.attribution && note(joined([`Attribution: ${run.attribution}`, run.reason])),
    ],
  };
}

async function jobView(machine, id, query) {
  const path = `jobs/${escaped(id)}`;
  const which = { run: query.run, uid: query.uid, host: query.host };
  const run = await get(path, which);
  const [series, cpus, threads] = run.per_node ? []
    : await Promise.all(["series", "cpus", "threads"].map((part) => tryGet(`${path}/${part}`, which)));
  return jobReport({ ...machine, run, series, cpus, threads }, query);
}
