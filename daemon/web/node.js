// The node now.

const nodeMeasures = (node, why) =>
  cpuMeasures(why, [
    ["power", { title: "Power", value: (cpu) => cpu.power_w, format: show.watts, reason: why.energy }],
    ...Object.keys(node.cpus[0]?.counters ?? {}).map((name) => [`event:${name}`, {
      title: `${labelOf(name)} per second`, value: (cpu) => quotient(cpu.counters?.[name], node.interval_s),
      format: show.number, reason: why.event(name),
    }]),
  ]);

function nodeTiles(node, why) {
  const domains = Object.keys(DOMAINS).filter((domain) => measured(node.power_w[domain]));
  return tiles(
    { label: "Busy", value: node.metrics.cpu_utilization, format: show.percent,
      detail: `of ${show.several(node.cpus.length, "CPU")}`, reason: why.otherwise },
    { label: labelOf("ipc"), value: node.metrics.ipc, format: show.fixed, reason: why.event("instructions") },
    { label: labelOf("frequency_ghz"), value: node.metrics.frequency_ghz, format: show.gigahertz, reason: why.event("cycles") },
    !domains.length && { label: "Power", reason: why.energy },
    ...domains.map((domain) => ({
      label: `${DOMAINS[domain]} power`, value: node.power_w[domain], format: show.watts,
      detail: measured(node.unattributed_w[domain]) && `${show.watts(node.unattributed_w[domain])} of it in no job`,
    })));
}

const gpuCard = (gpus) =>
  gpus.length > 0 && card("GPUs", table([
    { title: "GPU", value: (gpu) => `${gpu.gpu}: ${gpu.name ?? ""}` },
    { title: "Busy", value: (gpu) => gpu.utilization, format: show.percent, share: (gpu) => gpu.utilization },
    { title: "Memory", value: (gpu) => gpu.memory_bytes, format: show.bytes },
    { title: "Power", value: (gpu) => gpu.power_w, format: show.watts },
    { title: "Note", value: (gpu) => gpu.reason, wide: true },
  ], gpus));

function nodeMap(node, topology, jobs, why, query) {
  const present = new Set(node.cpus.map(({ cpu }) => cpu));
  const offline = topology.cpus.filter(({ cpu }) => !present.has(cpu)).map((cpu) => ({ ...cpu, online: false, jobs: [] }));
  const ids = [...new Set(node.cpus.flatMap((cpu) => cpu.jobs))];
  const colours = new Map(ids.map((id, at) => [id, `plot${(at + 1) % PLOT_COLOURS}`]));
  const runs = new Map(jobs.map((run) => [run.id, run]));
  const named = (id) => joined([id, runs.get(id)?.name ?? runs.get(id)?.app]);
  const choices = [...new Set([...ids, query.job].filter(Boolean))];
  return [
    measureMap([...node.cpus, ...offline], nodeMeasures(node, why), query, {
      controls: choices.length > 0 && menu("Job", [["", "all"], ...choices.map((id) => [id, named(id)])], query.job, (job) => goTo({ job })),
      describe: (cpu) => (cpu.jobs.length ? cpu.jobs.slice(0, 8).map((id) => el("div", `Job ${named(id)}`)) : "No job"),
      dimmed: (cpu) => query.job && !cpu.jobs.includes(query.job),
      colour: (cpu) => colours.get(cpu.jobs.includes(query.job) ? query.job : cpu.jobs[0]),
    }),
    el("p.legend", ids.slice(0, 12).map((id) => el("span", swatch(colours.get(id)), named(id))),
      ids.length > 12 && `and ${ids.length - 12} more`,
      el("span", `Each column is a core${ids.length ? ", and the line under a CPU is its job" : ""}.`)),
  ];
}

async function nodeView(machine, _, query) {
  const { status, topology } = machine;
  const [{ jobs, total: running }, node] = await Promise.all([
    get("jobs", { state: "running", host: topology.has_imported_runs ? status.host : null, count: 1, limit: 500, fields: RUN_TABLE_FIELDS }),
    status.caller.reader && get("node"),
  ]);
  const why = reasons(machine, null, true);
  const top = heading(status.host, topology.model, show.several(topology.packages, "package"),
    show.several(topology.numa_nodes, "NUMA node"), show.several(topology.cores, "core"),
    node?.time && `sample of ${show.clock(node.time)}`);
  const list = (title) => card(title,
    jobs.length ? runTable(jobs, { limit: 20 }) : note("None. ", link("Earlier jobs", "jobs"), " are in the list."),
    running > jobs.length && note(link(`All ${show.whole(running)} running jobs`, "jobs", null, { state: "running" })));
  if (!node)
    return {
      title: status.host, refresh_s: 5,
      content: [top, list("Your running jobs"),
        note("The live map covers every user's jobs, so only admins and readers see it. ",
          link("Your own jobs", "jobs"), " have their per-core figures.")],
    };
  const profilers = machine.health.checks.filter(({ name }) => name === "profilers");
  return {
    title: status.host, refresh_s: Math.max(1, Math.min(status.interval_s, 10)),
    content: [top, profilers.map(({ detail }) => notice("info", show.sentence(detail))), nodeTiles(node, why),
      card("CPUs", nodeMap(node, topology, jobs, why, query)), gpuCard(node.gpus), list("Running jobs")],
  };
}
