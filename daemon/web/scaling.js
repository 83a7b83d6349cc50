// How an application scales.

function scalingPlots(study, weak) {
  // Points are by size, the fastest split into ranks and threads first.
  const best = [...groupBy(study.points, (point) => point.cpus).values()].map(([first]) => first);
  const line = (label, y, guide) => ({ label, guide, points: best.map((point) => ({ x: point.cpus, y: y(point) })) });
  const sizes = best.map((point) => point.cpus);
  const logarithmic = sizes.at(-1) / sizes[0] > 2 * sizes.length;
  const x = { title: "CPUs", format: show.whole, ticks: sizes, logarithmic };
  const ideal = line("Ideal", (point) => point.cpus / study.reference.cpus, true);
  const most = greatest(study.points.map((point) => point.energy_j));
  // The axis is in the unit that is shown, so that its ticks are round.
  const unit = show.energy(most).endsWith("kWh") ? KWH_J : 1;
  return el("div.plots",
    weak ? plot("Runtime", [line("Runtime", (point) => point.runtime_s)], x, timeAxis(1.15 * greatest(best.map((point) => point.runtime_s))))
      : plot("Speed-up", [line("Measured", (point) => point.speedup), ideal], x,
        { format: show.number, logarithmic, ticks: logarithmic && ideal.points.map((point) => point.y) }),
    plot("Efficiency", [line("Efficiency", (point) => (weak ? point.weak_efficiency : point.efficiency))], x, { format: show.roundPercent }),
    study.energy_domains.length > 0 && plot(`Energy of a run: ${study.energy_domains.map((domain) => DOMAINS[domain]).join(" + ")}`,
      [line("Energy", (point) => quotient(point.energy_j, unit))], x, { format: (value) => show.energy(unit * value, most) }));
}

function scalingCard({ studies, error }, query) {
  if (error) return failedPart("Scaling", error);
  if (!studies.length) return card("Scaling", note("No successful run has a known size yet. Run it at two numbers of ranks or threads to see how it scales."));
  const name = (study) => show.tags(study.tags) || "no tags";
  const fullest = studies.reduce((most, study) => (study.points.length > most.points.length ? study : most));
  const study = studies.find((each) => name(each) === query.study) ?? fullest;
  const scaling = query.scaling ?? (study.problem === "grows" ? "weak" : "strong");
  const weak = scaling === "weak";
  const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
  const badges = (point) => el("span", [["fastest", study.fastest], ["least energy", study.cheapest]]
    .map(([title, best]) => !weak && study.points.length > 1 && same(point, best) && el("span.badge.good", title)));
  return card("Scaling", (query.since || query.until) && note("This is of all its runs, whatever the period."),
    el("div.row",
      (studies.length > 1 || show.tags(study.tags)) && menu("Tags", studies.map((each) => [name(each), name(each)]), name(study), (value) => goTo({ study: value })),
      menu("The problem", [["strong", "Has a fixed size"], ["weak", "Grows with the CPUs"]], scaling, (value) => goTo({ scaling: value }))),
    study.points.at(-1).cpus > study.reference.cpus ? scalingPlots(study, weak)
      : note("Run it at another number of ranks or threads to see how it scales."),
    table([
      { title: "Configuration", wide: true, value: (point) => el("span", configuration(point) ?? show.several(point.cpus, "CPU"), " ", badges(point)) },
      { title: "Nodes", minor: true, value: (point) => point.nodes, format: show.whole },
      { title: "Runs", minor: true, value: (point) => point.runs, format: show.whole },
      { title: "Outcome unknown", minor: true, value: (point) => point.unknown_outcomes || null, format: show.whole },
      { title: "Mean runtime", value: (point) => point.runtime_s, format: show.duration },
      { title: "Speed-up", minor: true, value: (point) => (weak ? null : point.speedup), format: show.fixed },
      { title: "Efficiency", value: (point) => (weak ? point.weak_efficiency : point.efficiency), format: show.percent },
      { title: "CPUs given", minor: true, value: (point) => point.given_cpus, format: show.number },
      { title: "Core-hours", minor: true, value: (point) => point.core_hours, format: show.hours },
      { title: "Energy", minor: true, value: (point) => point.energy_j, format: show.energy },
      { title: "Runs metered", minor: true, value: (point) => point.energy_runs || null, format: show.whole },
    ], study.points, { limit: 10 }),
    (query.since || query.until) && note("Scaling is over all its runs, whatever the period."),
    study.reason && study.points.length > 1 && note(`No advice on ${study.fastest ? "energy" : "size"}: ${study.reason}.`));
}
