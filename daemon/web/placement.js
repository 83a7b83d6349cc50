// Where a run ran: its nodes, steps, cores and threads.

function coresCard(run, answer, why, query) {
  const { cpus } = answer;
  if (!cpus?.length) return absentPart("Per-core totals", answer);
  const energy = (cpu) => total([cpu.energy_j.package, cpu.energy_j.dram]);
  const measures = cpuMeasures(why, [
    ["energy", { title: "Energy", value: energy, format: show.energy, reason: why.energy }],
    ...Object.keys(run.counters).map((name) =>
      [`event:${name}`, { title: labelOf(name), value: (cpu) => cpu.counters[name], format: show.number, reason: why.event(name) }]),
  ]);
  return card("By core",
    measureMap(cpus, measures, query, { describe: (cpu) => measured(cpu.cpu_s) && `${show.duration(cpu.cpu_s)} of CPU time` }),
    fold("Each CPU's totals", false, table([
      { title: "CPU", value: cpuLabel }, { title: "CPU time", value: (cpu) => cpu.cpu_s, format: show.duration },
      ...measures.values(),
    ].map((column) => ({ ...column, reason: null })), cpus, { limit: 16 })));
}

const threadName = (thread) => (thread.tid ? `${thread.name} (${thread.tid})` : "all other threads");

// The largest shares, as coloured labels.
function shares(parts, label) {
  const sorted = parts.filter((part) => measured(part.percent)).sort((a, b) => b.cpu_s - a.cpu_s);
  return el("span",
    sorted.slice(0, 6).map((part) =>
      heat(el("span.share", `${label(part)}: ${show.roundPercent(part.percent / 100)}`), part.percent / 100)),
    sorted.length > 6 && el("span.faint", `and ${sorted.length - 6} more`));
}

function threadsCard(answer, query) {
  if (!answer.threads?.length) return absentPart("Thread placement", answer);
  const figure = (value, describe) => measured(value) && describe(value);
  const cpuTime = { title: "CPU time", value: (row) => row.cpu_s, format: show.duration };
  const byThread = () => table([
    { title: "Process", value: (thread) => thread.pid || null, minor: true }, { title: "Thread", value: threadName }, cpuTime,
    { title: "Waited for a CPU", value: (thread) => thread.wait_s, format: show.duration, minor: true },
    { title: "Where it ran", value: (thread) => shares(thread.cpus, cpuLabel), wide: true },
  ], [...answer.threads].sort((a, b) => b.cpu_s - a.cpu_s), { limit: 8 });
  const byCore = () => table([
    { title: "CPU", value: cpuLabel }, cpuTime,
    { title: "Threads, with the share of each one's time", wide: true,
      value: (cpu) => (cpu.threads.length ? shares(cpu.threads, threadName) : el("span.faint", "unused")) },
  ], answer.cores.flatMap((core) => core.cpus.map((cpu) => ({ ...core, ...cpu })))
    .filter((cpu) => cpu.given !== false || cpu.threads.length), { limit: 8 });
  return card("Threads",
    el("div.row", menu("By", [["thread", "Thread"], ["core", "Core"]], query.by, (by) => goTo({ by }))),
    query.by === "core" ? byCore() : byThread(),
    note(joined([
      figure(answer.active_threads, (count) => `Threads at work, on average: ${show.fixed(count)}`),
      answer.threads.length > 1 && figure(answer.imbalance, (ratio) => `the busiest worked ${show.fixed(ratio)} times the mean`),
      figure(answer.affinity_stability, (share) => `${show.roundPercent(share)} of their time on their main CPU`),
      ...answer.memory.map(({ numa, bytes }) => figure(bytes, () => `${show.bytes(bytes)} on NUMA ${numa}`)),
    ])));
}

const stepsCard = (run) =>
  run.steps?.length > 0 && card("Steps", table([
    { title: "Step", value: (step) => step.name }, { title: "Application", value: (step) => step.app },
    { title: "Start", value: (step) => step.start && show.time(step.start), minor: true },
    { title: "Runtime", value: (step) => step.end && (Date.parse(step.end) - Date.parse(step.start)) / 1000, format: show.duration },
    { title: "CPU time", value: (step) => step.cpu_s, format: show.coreTime },
  ], run.steps, { limit: 10 }));

function nodesCard(run) {
  const byName = groupBy(run.per_node, (node) => node.host);
  // Containers and unconfigured nodes may share a host name.
  const shared = (node) => node.daemon_id && (!node.host || byName.get(node.host).length > 1);
  const nodeLink = (node) => link(shared(node) ? `${node.host ?? ""} (${node.daemon_id.slice(0, 8)})` : node.host ?? "unnamed",
    "jobs", run.id, { ...whichRun(run), host: shared(node) ? node.daemon_id : node.host });
  return card("Nodes",
    note(measured(run.node_imbalance) && `The busiest node worked ${show.fixed(run.node_imbalance)} times the mean. `,
      !report && "Choose a node for its cores and threads."),
    table([
      { title: "Node", value: nodeLink }, { title: "State", value: outcome },
      { title: "Runtime", value: (node) => node.runtime_s, format: show.duration, minor: true },
      { title: "CPU time", value: (node) => node.cpu_s, format: show.coreTime, lack: (node) => lacks(node, "cpu_s"), minor: true },
      useColumn,
      { title: labelOf("ipc"), value: (node) => node.metrics.ipc, format: show.fixed, minor: true },
      { title: "Clock", value: (node) => node.metrics.frequency_ghz, format: show.gigahertz, minor: true },
      energyColumn(),
    ], run.per_node, { limit: 10 }));
}
