// Applications: their totals, scaling and runs.
"use strict";

const wasteCard = (title, first, rows) =>
  card(title, table([
    first,
    { title: "Wasted core-hours", value: (row) => row.wasted_core_hours, format: show.number, total: "wasted_core_hours" },
    { title: "Share", value: (row) => row.wasted_share, format: show.percent },
    { title: "Wasted energy", value: (row) => row.wasted_energy_j, format: show.joules, total: "wasted_energy_j" },
  ], rows));

async function appsView(machine, _, query) {
  const [answer, waste] = await Promise.all([
    get("apps", { after: query.after, limit: 100 }),
    machine.status.caller.reader && tryGet("waste", { limit: 10 }),
  ]);
  const list = table([
    { title: "Application", value: (app) => appLink(app.app) },
    { title: "Last start", value: (app) => app.last_start && show.time(app.last_start) },
    { title: "Runs", value: (app) => app.runs, format: show.whole },
    { title: "Running", value: (app) => app.running, format: show.whole },
    { title: "Runtime", value: (app) => app.runtime_s, format: show.duration },
    { title: "CPU time", value: (app) => app.cpu_s, format: show.duration, total: "cpu_s" },
    ...figureColumns(reasons(machine)),
  ], answer.apps);
  return {
    title: "Applications",
    content: [
      el("h1", "Applications"),
      el("section", answer.apps.length ? list : note("None has run yet."), pager(answer, "Next", "First")),
      waste.apps?.some((row) => row.wasted_core_hours) && el("div.columns",
        wasteCard("Waste by application", { title: "Application", value: (row) => appLink(row.app) ?? "unnamed" }, waste.apps),
        wasteCard("Waste by user", { title: "User", value: owner }, waste.users)),
    ],
  };
}

function scalingPlots(study, weak) {
  // Points are by size, the fastest split into ranks and threads first.
  const best = [...groupBy(study.points, (point) => point.cpus).values()].map(([first]) => first);
  const line = (label, y, guide) => ({ label, guide, points: best.map((point) => ({ x: point.cpus, y: y(point) })) });
  const sizes = best.map((point) => point.cpus);
  const logarithmic = sizes.at(-1) / sizes[0] > 2 * sizes.length;
  const x = { title: "CPUs", format: show.whole, ticks: sizes, logarithmic };
  const ideal = line("ideal", (point) => point.cpus / study.reference.cpus, true);
  return el("div.plots",
    weak ? plot("Runtime", [line("runtime", (point) => point.runtime_s)], x, { format: show.duration })
      : plot("Speed-up", [line("measured", (point) => point.speedup), ideal], x,
        { format: show.number, logarithmic, ticks: logarithmic && ideal.points.map((point) => point.y) }),
    plot("Efficiency", [line("efficiency", (point) => (weak ? point.weak_efficiency : point.efficiency))], x, { format: show.percent }),
    study.energy_domains.length > 0 && plot(`Energy: ${study.energy_domains.join(" + ")}`, [line("energy", (point) => point.energy_j)], x, { format: show.joules }));
}

function scalingCard({ studies, error }, why, query) {
  if (!studies?.length) return card("Scaling", note(error ?? "No successful run has a known size yet."));
  const name = (study) => show.tags(study.tags) || "no tags";
  const fullest = studies.reduce((most, study) => (study.points.length > most.points.length ? study : most));
  const study = studies.find((each) => name(each) === query.study) ?? fullest;
  const scaling = query.scaling ?? (study.problem === "grows" ? "weak" : "strong");
  const weak = scaling === "weak";
  const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
  const badges = (point) => el("span", [["fastest", study.fastest], ["least energy", study.cheapest]]
    .map(([title, best]) => !weak && study.points.length > 1 && same(point, best) && el("span.badge.good", title)));
  return card("Scaling",
    el("div.row",
      (studies.length > 1 || show.tags(study.tags)) && menu("Tags", studies.map((each) => [name(each), name(each)]), name(study), (value) => goTo({ study: value })),
      menu("The problem", [["strong", "has a fixed size"], ["weak", "grows with the CPUs"]], scaling, (value) => goTo({ scaling: value }))),
    study.points.at(-1).cpus > study.reference.cpus ? scalingPlots(study, weak)
      : note("Run it at another number of ranks or threads to see how it scales."),
    table([
      { title: "Configuration", value: (point) => el("span", configuration(point) ?? show.several(point.cpus, "CPU"), " ", badges(point)) },
      { title: "Nodes", value: (point) => point.nodes, format: show.whole },
      { title: "Runs", value: (point) => point.runs, format: show.whole },
      { title: "Outcome unknown", value: (point) => point.unknown_outcomes || null, format: show.whole },
      { title: "Mean runtime", value: (point) => point.runtime_s, format: show.duration },
      { title: "Speed-up", value: (point) => (weak ? null : point.speedup), format: show.fixed },
      { title: "Efficiency", value: (point) => (weak ? point.weak_efficiency : point.efficiency), format: show.percent },
      { title: "CPUs given", value: (point) => point.given_cpus, format: show.number },
      { title: "Core-hours", value: (point) => point.core_hours, format: show.number },
      { title: "Energy", value: (point) => point.energy_j, format: show.joules, reason: why.energy },
      { title: "Runs metered", value: (point) => point.energy_runs || null, format: show.whole },
    ], study.points, 12),
    study.reason && study.points.length > 1 && note(`No advice on ${study.fastest ? "energy" : "size"}: ${study.reason}.`));
}

async function appView(machine, app, query) {
  const path = `apps/${escaped(app)}`;
  const snapshot = await get(path);
  const [scaling, runs, model] = await Promise.all([
    tryGet(`${path}/scaling`), get("jobs", { app, after: query.after, limit: 15, fields: RUN_TABLE_FIELDS }),
    modelCard(machine, snapshot, query),
  ]);
  const why = reasons(machine);
  const spread = snapshot.spread.runtime_s;
  return {
    title: app,
    content: [
      heading(app, show.several(snapshot.runs, "run"), snapshot.running > 0 && `${snapshot.running} running`,
        snapshot.first_start && `since ${show.time(snapshot.first_start)}`),
      tiles({ label: "Runtime in all", value: snapshot.runtime_s, format: show.duration, reason: snapshot.reason,
        detail: spread?.runs > 1 && `${show.duration(spread.min)} to ${show.duration(spread.max)} a run` },
      ...totalTiles(snapshot, why)),
      scalingCard(scaling, why, query), model,
      card("Runs", runTable(runs.jobs, why, Infinity, { app: false }), pager(runs, "Older", "Newest")),
      countersCard(snapshot, why),
    ],
  };
}
