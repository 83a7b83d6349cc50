// A map of CPUs, coloured by a figure that a menu chooses.

const PLOT_COLOURS = 6;

const cpuLabel = (place) =>
  measured(place.core) ? `Core L#${place.core} - P#${place.cpu}` : `P#${place.cpu}`;

const cpuMeasures = (why, others) =>
  new Map([
    ["busy", { title: "Busy", value: (cpu) => cpu.metrics?.cpu_utilization, format: show.percent, most: 1, reason: why.otherwise }],
    ["ipc", { title: labelOf("ipc"), value: (cpu) => cpu.metrics?.ipc, format: show.fixed, reason: why.event("instructions") }],
    ["frequency", { title: labelOf("frequency_ghz"), value: (cpu) => cpu.metrics?.frequency_ghz, format: show.gigahertz, reason: why.event("cycles") }],
    ...others,
  ]);

// By package and NUMA node, with a column for each core. `measure` is {title, value(cpu), format}.
function cpuMap(cpus, measure, most, { describe, dimmed, colour }) {
  const roomy = cpus.length <= 24;
  function cell(cpu) {
    const value = measure.value(cpu);
    const offline = cpu.online === false;
    const text = offline ? "offline" : measured(value) ? measure.format(value) : "not measured";
    const box = el("div.cpu", { role: "img", ariaLabel: `CPU ${cpu.cpu}: ${text}` },
      roomy ? [`CPU ${cpu.cpu}`, el("b", measured(value) || offline ? text : "–")] : cpu.cpu);
    box.classList.toggle("dim", Boolean(dimmed?.(cpu)));
    if (colour?.(cpu)) styled(box, { ink: `var(--${colour(cpu)})` });
    withTip(box, () => [cpuLabel(cpu), offline ? "Offline" : `${measure.title}: ${text}`, !offline && describe(cpu)]);
    if (measured(value)) return heat(box, value / most);
    box.classList.add(offline ? "offline" : "missing");
    return box;
  }
  const sorted = [...cpus].sort((a, b) =>
    a.package - b.package || a.numa - b.numa || a.core - b.core || a.cpu - b.cpu);
  const groups = groupBy(sorted, (cpu) =>
    joined([measured(cpu.package) && `Package ${cpu.package}`, measured(cpu.numa) && `NUMA ${cpu.numa}`]));
  return el(roomy ? "div.map.roomy" : "div.map", [...groups].map(([title, members]) =>
    el("div", title && el("h3", title), el("div.cores",
      [...groupBy(members, (cpu) => cpu.core ?? `P${cpu.cpu}`).values()].map((core) => el("div.core", core.map(cell)))))));
}

// `query.show` names one of `measures`.
function measureMap(cpus, measures, query, options) {
  const key = measures.has(query.show) ? query.show : measures.keys().next().value;
  const measure = measures.get(key);
  const most = measure.most ?? greatest(cpus.map(measure.value));
  const any = cpus.some((cpu) => measured(measure.value(cpu)));
  return [
    el("div.row", menu("Show", [...measures].map(([value, { title }]) => [value, title]), key, (value) => goTo({ show: value })),
      options.controls, any && el("span.legend", "0", el("i.ramp"), measure.format(most))),
    !any && missingLines([{ label: measure.title, reason: measure.reason }]),
    cpuMap(cpus, measure, most, options),
  ];
}
