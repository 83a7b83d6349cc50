// One run, from its verdict down to its counters.

const energyDetail = (totals) =>
  joined([measured(totals.power_total_w) && `${show.watts(totals.power_total_w)} on average`, totals.energy_method]);

// Of a run or an application.
const totalTiles = (totals, why) => [
  totals.core_hours >= 0.01 && { label: "Core-hours", value: totals.core_hours, format: show.hours,
    lack: totals.id ? totals.words.nodes : lacks(totals, "core_hours"), detail: totals.id && `on ${show.several(totals.cpu_count, "CPU")}` },
  { ...(totals.cpu_s >= 3600 ? { label: "Core-hours used", format: (seconds) => show.hours(seconds / 3600) } : { label: "CPU time", format: show.duration }),
    value: totals.cpu_s, reason: why.otherwise, lack: lacks(totals, "cpu_s"),
    detail: measured(totals.metrics.cpu_utilization) ? `${show.percent(totals.metrics.cpu_utilization)} CPU use`
      : totals.verdict?.use.find(({ resource }) => resource === "cpu")?.text },
  { label: "Energy", value: totals.energy_total_j, format: show.energy, reason: why.energy, lack: lacks(totals, "energy_total_j"),
    detail: energyDetail(totals) },
  { label: labelOf("ipc"), value: totals.metrics.ipc, format: show.fixed, reason: why.event("instructions"),
    detail: measured(totals.metrics.frequency_ghz) && `at ${show.gigahertz(totals.metrics.frequency_ghz)}` },
];

function countersCards(totals, why) {
  const names = Object.keys(totals.counters);
  const counted = names.filter((name) => measured(totals.counters[name]));
  const figures = [
    ...Object.entries(totals.metrics).filter(([, value]) => measured(value))
      .map(([name, value]) => ({ name, label: labelOf(name), text: showMetric(name, value) })),
    ...Object.entries(totals.energy_j).filter(([, value]) => measured(value)).map(([domain, joules]) => ({
      name: `energy_j.${domain}`, label: `${DOMAINS[domain]} energy`, text: show.energy(joules, greatest(Object.values(totals.energy_j))),
      lack: lacks(totals, `${domain}_j`),
    })),
  ];
  return el("div.columns",
    figures.length > 0 && card("Figures", table([
      { title: "Figure", value: ({ name, label }) => el("span", { title: name }, label), wide: true },
      { title: "Value", value: ({ text }) => text, format: show.plain, lack: ({ lack }) => lack },
    ], figures)),
    names.length > 0 && card("Counters",
      counted.length > 0 && table([
        { title: "Event", value: (name) => el("span", { title: name }, labelOf(name)), wide: true },
        { title: "Count", value: (name) => totals.counters[name], format: show.number },
        { title: "Per cycle", value: (name) => totals.per_cycle[name], minor: true,
          format: (value) => (value > 0 && value < 1e-4 ? "<0.0001" : show.number(value)) },
        { title: "Counted for", value: (name) => totals.coverage[name], format: show.percent },
      ], counted),
      missingLines(names.filter((name) => !counted.includes(name)).map((name) => ({ label: labelOf(name), reason: why.event(name) })))));
}

function factsCard(run) {
  const jobsWith = (name, value) => value && link(value, "jobs", null, { [name]: value });
  const figure = (value, format) => measured(value) && format(value);
  return card("As it was run", factList([
    ["Job id", run.id], ["Account", jobsWith("account", run.account)], ["Partition", jobsWith("partition", run.partition)],
    ["QOS", run.qos], ["Cluster", run.cluster],
    ["Array", run.array_job_id && [link(run.array_job_id, "jobs", run.array_job_id), `, task ${run.array_task_id}`]],
    ["Heterogeneous job", run.het_job_id && `${run.het_job_id}+${run.het_job_offset}`],
    ["Start", show.time(run.start)], ["End", run.end && show.time(run.end)], ["Exit code", figure(run.exit_code, show.plain)],
    ["Time limit", figure(run.time_limit_s, show.duration)], [run.per_node ? "Memory limit, in all" : "Memory limit", figure(run.memory_limit_bytes, show.bytes)],
    ["Killed for want of memory", run.oom_kills > 0 && `${run.oom_kills} of its processes`],
    ["Node", jobsWith("host", run.host)], [run.per_node ? "CPUs on each node" : "CPUs", run.cpus], ["CPU model", run.cpu_model], ["Size", configuration(run)],
    ["Program", run.executable], ["Kernel", run.kernel], ["Tags", show.tags(run.tags)], ["Attribution", run.attribution],
  ]), run.reason && !run.reason.startsWith("not measured: ") && note(show.sentence(run.reason)));
}

function jobHeading(run, query) {
  const nodes = run.words.nodes ?? (run.per_node && show.several(run.per_node.length, "node"));
  const top = heading([`Job ${jobName(run)}`, run.name && el("span.faint", ` ${run.name}`), outcome(run)],
    appLink(run.app), owner(run), joined([run.host, nodes]), `started ${show.minute(run.start)}`,
    run.within && ["within job ", link(run.within, "jobs", run.within, { uid: run.within_scope })],
    query.host && link("the whole job", "jobs", run.id, whichRun(run)));
  return el("div.top", top, !report && el("a.button", { href: address("compare", null, { a: run.id, a_run: run.run, uid: run.scope }) }, "Compare with another"));
}

const jobTiles = (run, why) =>
  tiles({ label: "Runtime", value: run.runtime_s, format: show.duration, reason: why.otherwise,
    detail: run.usual_runs > 1 && `usually ${show.duration(run.usual_runtime_s)}` },
  ...totalTiles(run, why),
  { label: "Peak memory", value: run.peak_memory_bytes, format: show.bytes, lack: lacks(run, "peak_memory_bytes"),
    detail: run.per_node?.length > 1 && "all nodes together",
    reason: why.local ? "its cgroup or processes were not known" : why.otherwise },
  run.read_bytes + run.write_bytes > 0 && { label: "Storage I/O", value: run.read_bytes + run.write_bytes, format: show.bytes,
    lack: run.words.nodes ?? (!(measured(run.read_bytes) && measured(run.write_bytes)) && "one direction"),
    detail: run.io_wait_s >= 0.05 && `${show.duration(run.io_wait_s)} blocked on it` });

// `answers` holds those of the job's routes, and the daemon's status, events and topology.
function jobReport(answers, query) {
  const { run, series } = answers;
  const why = reasons(answers, run);
  return {
    title: run.array ? `Array ${run.array.id}` : `Job ${jobName(run)}`,
    refresh_s: (run.state === "running" || run.array?.outcomes.running > 0) && 5,
    content: [
      run.array && arrayCards(run, query), jobHeading(run, query),
      run.other_clusters && notice("info", `This is ${run.cluster}'s job. There is one of that id on `,
        dotted(run.other_clusters.map((cluster) => link(cluster, "jobs", run.id, { cluster }))), " too."),
      run.limits && notice("warn", `Some totals are short: ${run.limits}`),
      run.pruned && notice("info", "All but its totals and findings was pruned."),
      verdictCard(run), jobTiles(run, why),
      profileCard(answers.profile, query, {
        run, source: { path: ["jobs", run.id, "profile"], parameters: { ...whichRun(run), host: query.host }, name: `job-${run.id}` },
      }),
      timeLineCard(run, series, why), rooflineCard(run, series, answers.bandwidth, why),
      run.per_node && nodesCard(run), stepsCard(run), factsCard(run),
      !run.per_node && [coresCard(run, answers.cpus, why, query), threadsCard(answers.threads, query)],
      countersCards(run, why), eventRatesCard(run, series),
    ],
  };
}

async function jobView(machine, id, query) {
  const run = await get(["jobs", id], pick(query, "run", "uid", "host", "cluster", "from_task"));
  const part = (name) => tryGet(["jobs", run.id, name], { ...whichRun(run), host: query.host });
  const [series, profile, cpus, threads, bandwidth] = await Promise.all([
    part("series"), part("profile"), !run.per_node && part("cpus"), !run.per_node && part("threads"),
    machine.topology.has_bandwidth && rooflinePoint(run) && tryGet("bandwidth"),
  ]);
  return jobReport({ ...machine, run, series, profile, cpus, threads, bandwidth }, query);
}
