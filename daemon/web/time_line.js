// A run over time.

// Its charts are {title, axis, lines: [[label, value(point)]], reason}; one without any value is left out.
function timeCharts(run, series, charts) {
  const elapsed = (point) => (Date.parse(point.time) - Date.parse(run.start)) / 1000;
  const time = timeAxis(greatest(series.points.map(elapsed)));
  function line([label, value]) {
    const points = [];
    for (const point of series.points) {
      const x = elapsed(point);
      const y = value(point) ?? null;
      // A point stands for the time before it, which shows at the start and after a gap.
      if (!points.length || x - points.at(-1).x > 2.5 * Math.max(series.step_s, point.span_s)) {
        const from = Math.max(x - point.span_s, 0);
        points.push({ x: from, y: null }, { x: from, y });
      }
      points.push({ x, y });
    }
    return { label, points };
  }
  const drawn = charts.filter(Boolean).map((chart) =>
    ({ ...chart, lines: chart.lines.map(line).filter(({ points }) => points.some(({ y }) => measured(y))) }));
  const filled = drawn.filter(({ lines }) => lines.length);
  return [
    el(filled.length === 4 ? "div.plots.pairs" : "div.plots", filled.map(({ title, lines, axis, limit }) => {
      const peak = greatest(lines.flatMap(({ points }) => points.map(({ y }) => y)));
      // A limit far above the use would flatten the curve.
      const guides = limit?.y > 0 && limit.y < 20 * peak
        ? [{ label: limit.label, guide: true, points: [0, time.most].map((x) => ({ x, y: limit.y })) }] : [];
      return plot(title, [...lines, ...guides], time, { filled: true, ...axis(Math.max(peak, guides.length ? limit.y : 0)) });
    })),
    missingLines(drawn.filter(({ lines }) => !lines.length).map(({ title, reason }) => ({ label: title, reason }))),
  ];
}

const perSecond = (member) => (point) => quotient(point[member], point.span_s);
const axisOf = (format) => () => ({ format });

function timeLineCard(run, series, why) {
  if (!series.points?.length) return absentPart("Its time line", series);
  return card("Over time",
    timeCharts(run, series, [
      { title: "CPUs busy", axis: axisOf(show.number), reason: why.otherwise, lines: [["Busy", perSecond("cpu_s")]],
        limit: { label: "Given", y: run.cpu_count } },
      { title: "Memory", axis: bytesAxis, lines: [["In use", (point) => point.memory_bytes]], limit: { label: "Limit", y: run.memory_limit_bytes } },
      run.read_bytes + run.write_bytes > 0 && { title: "Storage I/O", axis: (most) => bytesAxis(most, "/s"),
        lines: [["Read", perSecond("read_bytes")], ["Written", perSecond("write_bytes")]] },
      run.gpus > 0 && { title: "GPU use", axis: () => ({ format: show.roundPercent, most: 1 }), reason: why.otherwise,
        lines: [["Busy", (point) => point.gpu_utilization]] },
      { title: "Power", axis: axisOf(show.watts), lines: Object.entries(DOMAINS).map(([domain, label]) => [label, (point) => point.power_w[domain]]) },
      { title: labelOf("ipc"), axis: axisOf(show.fixed), lines: [[labelOf("ipc"), (point) => point.metrics.ipc]] },
    ]),
    run.read_bytes === 0 && run.write_bytes === 0 && note("It read and wrote nothing on storage."),
    series.reason !== run.reason && series.reason && note(show.sentence(series.reason)));
}

// The kernel's own events say least about a job, so they come last.
function eventRatesCard(run, series) {
  const byKernel = (name) => ["Context switches", "CPU migrations", "Page faults"].includes(labelOf(name));
  const names = Object.keys(run.counters).filter((name) => series.points?.some((point) => measured(point.rates[name])));
  return names.length > 0 && card("Events over time", timeCharts(run, series,
    names.sort((a, b) => byKernel(a) - byKernel(b)).map((name) =>
      ({ title: `${labelOf(name)} per second`, axis: axisOf(show.number), lines: [[labelOf(name), (point) => point.rates[name]]] }))));
}
