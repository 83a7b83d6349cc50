// Line charts, drawn by Chart.js once their canvas is in the page.

const waitingPlots = new Map();

// `lines` are {label, points: [{x, y}], colour, guide, dots, bare}; a null y leaves a gap. One with
// `dots`, their radius, has no line, and a `bare` one has no dots. An axis is
// {format, title, ticks, logarithmic, least, most, stacked}.
function plot(title, lines, x, y) {
  const canvas = el("canvas", { role: "img", ariaLabel: title });
  waitingPlots.set(canvas, () => plotSettings(lines, x, y));
  const key = (line, index) =>
    el("span", line.guide ? el("i.dashes") : swatch(lineColour(line, index)), line.label);
  return el("figure",
    el("figcaption", el("h3", title), lines.length > 1 && !y.stacked && el("span.legend", lines.map(key))),
    el("div.plot", canvas));
}

const lineColour = (line, index) => line.colour ?? (line.guide ? "faint" : `plot${index % PLOT_COLOURS}`);

// From 0, at round times.
function timeAxis(length_s) {
  const steps = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21600, 43200];
  const step = steps.find((each) => 4.5 * each >= length_s) ?? 86400 * Math.ceil(length_s / 86400 / 4);
  return {
    format: (seconds) => show.duration(seconds).replace(/ 00.$/, ""), least: 0, most: length_s,
    ticks: Array.from({ length: length_s / step + 1 }, (_, at) => at * step),
  };
}

// From 0, at round numbers of bytes.
function bytesAxis(most, suffix = "") {
  const step = 2 ** Math.ceil(Math.log2(Math.max(most, 4) / 4));
  const ticks = Array.from({ length: Math.ceil(most / step) + 1 }, (_, at) => at * step);
  return { format: (bytes) => show.bytes(bytes) + suffix, ticks, most: Math.max(ticks.at(-1), step) };
}

function plotSettings(lines, x, y) {
  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  Chart.defaults.color = colour("faint");
  Chart.defaults.borderColor = colour("line");
  Chart.defaults.font = { ...Chart.defaults.font, family: getComputedStyle(document.body).fontFamily, size: 11 };
  const scale = (axis) => ({
    type: axis.logarithmic ? "logarithmic" : "linear", min: axis.least, max: axis.most, stacked: axis.stacked,
    title: { display: Boolean(axis.title), text: axis.title, padding: 0 },
    grid: { drawBorder: false, tickLength: 6, tickColor: "transparent" },
    ticks: { callback: (value) => axis.format(value), maxTicksLimit: axis.ticks ? 12 : 5, maxRotation: 0 },
    afterBuildTicks(built) {
      if (axis.ticks) built.ticks = axis.ticks.map((value) => ({ value }));
    },
  });
  const solid = lines.filter(({ guide }) => !guide).length;
  const datasets = lines.map((line, index) => {
    const { label, points, guide, dots } = line;
    const ink = colour(lineColour(line, index));
    const alone = (at) => !measured(points[at - 1]?.y) && !measured(points[at + 1]?.y);
    const filled = !guide && (y.stacked || (y.filled && solid === 1));
    return {
      label, data: points, borderColor: ink, pointBackgroundColor: ink, clip: 6, showLine: !dots,
      backgroundColor: filled && !y.stacked ? `${ink}22` : ink, fill: filled && (y.stacked && index ? "-1" : "origin"),
      // A point of a time line is the mean of the step before it.
      stepped: (y.filled || y.stacked) && "after",
      borderWidth: y.stacked || guide ? 1 : 1.75, borderDash: guide ? [4, 4] : [],
      pointRadius: points.map((_, at) => dots ?? (!guide && !line.bare && ((!y.filled && !y.stacked && points.length <= 32) || alone(at)) ? 2.5 : 0)),
    };
  });
  return {
    type: "line",
    data: { datasets },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "nearest", axis: x.scattered ? "xy" : "x", intersect: false },
      scales: {
        x: { ...scale(x), bounds: "data" },
        y: { ...scale(y), ...(y.logarithmic ? { bounds: "data" } : { beginAtZero: true }) },
      },
      plugins: {
        legend: { display: false },
        tooltip: {
          callbacks: {
            title: ([item]) => joined([x.title, x.format(item.parsed.x)]),
            label: (item) => `${item.dataset.label}: ${y.format(item.parsed.y)}`,
          },
        },
      },
    },
  };
}

function drawPlots() {
  for (const chart of Object.values(Chart.instances))
    if (!chart.canvas.isConnected) chart.destroy();
  for (const [canvas, settings] of waitingPlots)
    if (canvas.isConnected) new Chart(canvas, settings());
  waitingPlots.clear();
}
