// A roofline, for a run that has the `flops` and `memory` groups.

// Operations in a cycle of one core, in double precision with two fused multiply-add units.
const CEILINGS = [[4, "scalar"], [16, "256-bit vectors"], [32, "512-bit vectors"]];

const rooflinePoint = ({ metrics }) =>
  metrics?.gflops > 0 && metrics.memory_bandwidth_mb_s > 0 && { x: 1000 * metrics.gflops / metrics.memory_bandwidth_mb_s, y: metrics.gflops };

// In GB/s, for the whole node. A copy moves each byte twice.
function memoryRoof(matrix) {
  const local = matrix?.nodes?.map((node, at) => (node.kind === "numa" && node.cpus ? matrix.bandwidth_mb_s[at][at] : 0));
  return local?.every(measured) ? 2 * total(local) / 1000 : null;
}

function decades(values, format, title) {
  const [low, high] = [Math.floor(Math.log10(Math.min(...values))), Math.ceil(Math.log10(Math.max(...values)))];
  const ticks = Array.from({ length: high - low + 1 }, (_, at) => 10 ** (low + at));
  return { logarithmic: true, scattered: true, ticks, least: ticks[0], most: ticks.at(-1), format, title };
}

function rooflineCard(run, series, matrix, why) {
  const whole = rooflinePoint(run);
  if (!whole) return null;
  const moments = (series?.points ?? []).map(rooflinePoint).filter((point) => point && point.y > whole.y / 100);
  const nodes = run.per_node ?? [run];
  const applies = (why.local && !run.per_node) || nodes.some(({ host }) => host && host === matrix?.host);
  const roof = applies && nodes.length * memoryRoof(matrix);
  const traffic = run.metrics.memory_bandwidth_mb_s / 1000;
  // Billions of cycles a second, over all its CPUs.
  const pace = run.metrics.frequency_ghz * quotient(run.cpu_s, run.measured_s ?? run.runtime_s);
  const ceilings = pace ? CEILINGS.map(([perCycle, name]) => ({ name: `${perCycle} a cycle: ${name}`, y: perCycle * pace })) : [];
  const top = greatest([2 * whole.y, ...[...moments, ...ceilings].map((each) => each.y)]);
  const x = decades([whole.x / 3, whole.x * 3, ...moments.map((point) => point.x), ...(roof ? [1.5 * top / roof] : [])],
    show.number, "Operations per byte of memory traffic");
  const y = decades([whole.y / 3, top, ...moments.map((point) => point.y)], show.number, "GFLOP/s");
  const knee = (level) => ({ x: Math.max(x.least, roof ? level / roof : 0), y: level });
  const slope = (rate) => [Math.max(y.least, rate * x.least), Math.min(top, rate * x.most)].map((level) => ({ x: level / rate, y: level }));
  const lines = [
    { label: "This job", points: [whole], dots: 6, colour: "plot1" },
    moments.length > 1 && { label: "Its moments", points: moments, dots: 1.5, colour: "plot0" },
    roof ? { label: `Memory: ${show.number(roof)} GB/s`, colour: "text", bare: true, points: slope(roof) }
      : { label: `Its own traffic: ${show.number(traffic)} GB/s`, guide: true, points: slope(traffic) },
    ...ceilings.map(({ name, y: level }, at) =>
      ({ label: name, colour: `plot${[2, 3, 5][at]}`, bare: true, points: [knee(level), { x: x.most, y: level }] })),
  ].filter(Boolean);
  const used = roof && traffic / roof;
  return el("section.tall", el("h2", "Roofline"),
    el("p", `It did ${showMetric("gflops", whole.y)}, at ${show.number(whole.x)} operations for each byte to or from memory`,
      pace > 0 && ` and ${show.number(whole.y / pace)} in each cycle`, ". ",
      used > 0 && `That traffic is ${show.roundPercent(used)} of what ${run.per_node ? "its nodes'" : "the node's"} memory can move, by the stored bandwidth matrix.`),
    plot("Speed against arithmetic intensity", lines, x, y),
    note(ceilings.length > 0 && "The level lines are what its own cycles could do in double precision, on cores with two fused multiply-add units. ",
      !roof && ["A memory roof needs the bandwidth of one of its nodes, from ", code("coretally bandwidth measure"), "."]));
}
