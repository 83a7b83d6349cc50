// The node now, and the daemon's own state.
"use strict";

const cpuMeasures = (why, others) =>
  new Map([
    ["busy", { title: "Busy", value: (cpu) => cpu.metrics.cpu_utilization, format: show.percent, most: 1, reason: why.otherwise }],
    ["ipc", { title: "Instructions per cycle", value: (cpu) => cpu.metrics.ipc, format: show.fixed, reason: why.event("instructions") }],
    ["frequency", { title: "Frequency", value: (cpu) => cpu.metrics.frequency_ghz, format: show.gigahertz, reason: why.event("cycles") }],
    ...others,
  ]);

const nodeMeasures = (node, why) =>
  cpuMeasures(why, [
    ["power", { title: "Power", value: (cpu) => cpu.power_w, format: show.watts, reason: why.energy }],
    ...Object.keys(node.cpus[0]?.counters ?? {}).map((name) => [`event:${name}`, {
      title: `${name} per second`, value: (cpu) => quotient(cpu.counters[name], node.interval_s),
      format: show.number, reason: why.event(name),
    }]),
  ]);

// A map of `cpus` with a menu of `measures`, of which `query.show` names one.
function measureMap(cpus, measures, query, describe, { controls, dimmed } = {}) {
  const key = measures.has(query.show) ? query.show : measures.keys().next().value;
  const measure = measures.get(key);
  const { legend, map } = cpuMap(cpus, measure, describe, dimmed);
  const any = cpus.some((cpu) => measured(measure.value(cpu)));
  const options = [...measures].map(([value, { title }]) => [value, title]);
  return [
    el("div.row", menu("Show", options, key, (value) => goTo({ show: value })), controls, any && legend),
    !any && notMeasured(measure.title, measure.reason),
    map,
  ];
}

function nodeTiles(node, why) {
  const domains = Object.keys(DOMAINS).filter((domain) => measured(node.power_w[domain]));
  return tiles(
    { label: "Busy", value: node.metrics.cpu_utilization, format: show.percent,
      detail: `of ${show.several(node.cpus.length, "CPU")}`, reason: why.otherwise },
    { label: "Instructions per cycle", value: node.metrics.ipc, format: show.fixed, reason: why.event("instructions") },
    { label: "Frequency", value: node.metrics.frequency_ghz, format: show.gigahertz,
      detail: "while busy", reason: why.event("cycles") },
    !domains.length && { label: "Power", reason: why.energy },
    ...domains.map((domain) => ({
      label: `${DOMAINS[domain]} power`, value: node.power_w[domain], format: show.watts,
      detail: measured(node.unattributed_w[domain]) && `${show.watts(node.unattributed_w[domain])} of it unattributed`,
    })));
}

const gpuCard = (gpus) =>
  gpus.length > 0 && card("GPUs", table([
    { title: "GPU", value: (gpu) => `${gpu.gpu}: ${gpu.name ?? ""}` },
    { title: "Busy", value: (gpu) => gpu.utilization, format: show.percent },
    { title: "Memory", value: (gpu) => gpu.memory_bytes, format: show.bytes },
    { title: "Power", value: (gpu) => gpu.power_w, format: show.watts },
    ...(gpus.some((gpu) => gpu.reason) ? [{ title: "Note", value: (gpu) => gpu.reason ?? "" }] : []),
  ], gpus));

async function nodeView(machine, _, query) {
  const { status, topology } = machine;
  const top = heading(status.host, topology.model, show.several(topology.packages, "package"),
    show.several(topology.numa_nodes, "NUMA node"), show.several(topology.cores, "core"),
    status.paused && "counters are paused",
    status.profilers?.freed_cpus && `a profiler has the counters of CPUs ${status.profilers.freed_cpus}`);
  const { jobs } = await get("jobs", { state: "running", limit: 500, fields: RUN_TABLE_FIELDS });
  const why = reasons(machine);
  const running = (title) => card(title, jobs.length ? runTable(jobs, why, 20) : note("None."));
  if (!status.caller.reader)
    return {
      title: status.host, refresh_s: 5,
      content: [top, running("Your running jobs"),
        note("The live map covers every user's jobs, so only admins and readers see it. ",
          link("Your own jobs", "jobs"), " have their per-core figures.")],
    };

  const node = await get("node");
  const ids = [...new Set([...jobs.map((job) => job.id), ...(query.job ? [query.job] : [])])];
  const map = measureMap(node.cpus, nodeMeasures(node, why), query,
    (cpu) => (cpu.jobs.length ? `jobs: ${cpu.jobs.join(", ")}` : "no job"), {
      controls: ids.length > 0 && menu("Job", [["", "all"], ...ids.map((id) => [id, id])], query.job, (job) => goTo({ job })),
      dimmed: (cpu) => query.job && !cpu.jobs.includes(query.job),
    });
  return {
    title: status.host, refresh_s: Math.max(1, Math.min(status.interval_s, 10)),
    content: [top, nodeTiles(node, why), card("CPUs", map), gpuCard(node.gpus), running("Running jobs")],
  };
}

function statusView({ status, events }) {
  const state = { title: "State", value: (row) => (row.available ? el("span.good", "on") : el("span.warn", "off")) };
  const losses = Object.entries(status.losses ?? {}).filter(([name, count]) => count && name !== "owner_disagreements");
  return {
    title: "Status", refresh_s: 10,
    content: [
      heading("Status", `coretally ${status.version}`, `since ${show.time(status.started)}`,
        `a sample every ${show.duration(status.interval_s)}`),
      status.storage?.failing && el("p.warn", `Storage is failing: ${status.storage.reason}`),
      status.storage?.low_space && !status.storage.failing &&
        el("p.warn", `Storage is short of space: ${status.storage.reason}`),
      tiles(
        { label: "Samples", value: status.samples, format: show.whole,
          detail: joined(losses.map(([name, count]) => `${count} ${name.replaceAll("_", " ")}`)) || "no losses" },
        { label: "CPU time per sample", value: status.cost?.cpu_us_per_sample, format: (us) => `${show.whole(us)} µs` },
        { label: "Memory", value: status.cost?.memory_bytes, format: show.bytes },
        { label: "Database", value: status.storage?.database_bytes, format: show.bytes }),
      card("Sources", table([
        { title: "Source", value: (source) => source.name }, state,
        { title: "Details", value: (source) => source.reason ?? source.detail, wide: true },
        { title: "Remedy", value: (source) => source.remedy, wide: true },
      ], status.sources)),
      card("Events", table([
        { title: "Event", value: (event) => event.name }, state,
        { title: "Coverage", value: (event) => event.coverage, format: show.percent },
        { title: "Details", value: (event) => event.reason ?? event.description, wide: true },
      ], events.events)),
    ],
  };
}
