// Where CPU time went: by kind of code, by function, by rank and over time.

const CATEGORY_COLOURS = {
  application: "plot0", math: "plot2", interpreter: "plot5", system: "plot6", kernel: "plot4", threading: "plot3", mpi: "plot1",
};

const categoryLabel = (name) => labelOf(`${name}_s`);
const presentIn = (categories) => Object.keys(CATEGORY_COLOURS).filter((name) => categories[name] > 0);

const segments = (categories) =>
  presentIn(categories).map((name) => styled(el("i"), { share: categories[name], ink: `var(--${CATEGORY_COLOURS[name]})` }));

const categoryLines = (categories) =>
  presentIn(categories).filter((name) => categories[name] >= 0.005);

const categoryBar = ({ categories }) => [
  el("div.stack", { role: "img", ariaLabel: "CPU time by kind of code" }, segments(categories)),
  el("p.legend.large", categoryLines(categories).map((name) =>
    el("span", swatch(CATEGORY_COLOURS[name]), el("b", show.roundPercent(categories[name])), ` ${categoryLabel(name)}`))),
];

const codeName = (row) => row.name ?? labelOf(row.category === "kernel" ? "unnamed_kernel_code" : "unnamed_code");

function codeTable(profile, kind) {
  const rows = profile[kind];
  const module = (row) => row.module ?? "(unknown)";
  const named = (row) => (kind === "functions" ? [codeName(row), el("small.sub", module(row))] : module(row));
  return [
    table([
      { title: kind === "functions" ? "Function" : "Library", wide: true, value: (row) => el("span", named(row)) },
      { title: "Share", value: (row) => row.share, format: show.percent, share: (row) => row.share / rows[0].share,
        colour: (row) => CATEGORY_COLOURS[row.category] },
      { title: "Margin", value: (row) => row.margin, format: (share) => `±${(100 * share).toFixed(1)}`, minor: true },
    ], rows, { limit: 7 }),
    profile.folded[kind] >= 0.0005 && note(`${show.percent(profile.folded[kind])} is in ${kind} that were too small to keep.`),
  ];
}

function rankChart({ ranks = [], folded }) {
  if (ranks.length < 2) return null;
  const numbered = ranks.some(({ rank }) => measured(rank));
  const name = ({ rank, pid }) => (measured(rank) ? `Rank ${rank}` : `Process ${pid}`);
  const most = greatest(ranks.map((row) => row.cpu_s));
  const column = (row) => withTip(styled(el("div", segments(row.categories)), { share: row.cpu_s / most }), () => [
    joined([name(row), row.host]), `${show.duration(row.cpu_s)} of CPU time`,
    ...categoryLines(row.categories).map((kind) => `${show.roundPercent(row.categories[kind])} ${categoryLabel(kind)}`),
  ]);
  return el("figure", el("figcaption", el("h3", numbered ? "CPU time of each rank" : "CPU time of each process")),
    el(ranks.length > 100 ? "div.ranks.dense" : "div.ranks", ranks.map(column)),
    el("div.legend.apart", el("span", name(ranks[0])), el("span", name(ranks.at(-1)))),
    folded.ranks >= 0.0005 && note(`${show.percent(folded.ranks)} is in processes that were too many to keep.`));
}

function categoryChart({ over_time: points = [], independent_samples: samples, categories }, run) {
  // A step of fewer samples would show mostly chance.
  const count = Math.min(points.length, Math.floor(samples / 25));
  if (count < 2) return null;
  const elapsed = (point) => (Date.parse(point.time) - Date.parse(run.start)) / 1000;
  const steps = [...groupBy(points.keys(), (at) => Math.floor(at * count / points.length)).values()]
    .map((some) => some.map((at) => points[at]));
  const share = (step, name) =>
    quotient(total(step.map((point) => point.cpu_s * point.categories[name])), total(step.map((point) => point.cpu_s))) ?? 0;
  const lines = presentIn(categories).map((name) => ({
    label: categoryLabel(name), colour: CATEGORY_COLOURS[name],
    points: [{ x: 0, y: share(steps[0], name) }, ...steps.map((step) => ({ x: elapsed(step.at(-1)), y: share(step, name) }))],
  }));
  return plot("Shares over time", lines, timeAxis(elapsed(points.at(-1))), { format: show.roundPercent, stacked: true, most: 1 });
}

// `source` is {path, parameters, name} of the route, and `run` is there for a job's profile.
function profileCard(profile, query, { source, run, title = "Where its time went" }) {
  if (!profile.samples) return absentPart(title, profile);
  const kind = query.code === "libraries" ? "libraries" : "functions";
  const charts = run ? [rankChart(profile), categoryChart(profile, run)].filter(Boolean) : [];
  const choice = (each, text) => el("a", { href: changed({ code: each }), ariaCurrent: each === kind ? "true" : null }, text);
  const parts = [measured(profile.coverage) && profile.coverage < 0.9 && `${show.percent(profile.coverage)} of the CPU time`, run?.words.nodes];
  return card(title,
    !profile.enough_samples && notice("warn", `These are too few samples (${profile.samples}) to rely on. A longer run gives more.`),
    parts.some(Boolean) && el("p.warn", `Only in part: ${parts.filter(Boolean).join(", ")}`),
    categoryBar(profile),
    el("div.columns", charts.length === 0 ? ["functions", "libraries"].map((each) => el("div", codeTable(profile, each))) : [
      el("div", el("p.tabs", choice("functions", "Functions"), choice("libraries", "Libraries")), codeTable(profile, kind)),
      el("div.stacked", charts)]),
    el("div.pager",
      el("span.faint", `From ${show.several(profile.samples, "sample")}${run ? "" : ` of ${show.several(profile.runs, "run")}`}. `,
        el("span.minor", "A margin is how many points a share may be off, 19 times in 20.")),
      !report && el("span.steps", downloadButton("Download for speedscope", source.path,
        { ...source.parameters, export: "speedscope" }, `${source.name}.speedscope.json`))));
}
