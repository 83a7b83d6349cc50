// What changed between two jobs, or between two tags or periods of an application.

const FIGURE_FORMATS = { _s: show.duration, _j: show.energy, _bytes: show.bytes };

function figureFormat(name) {
  if (name === "cpu_s") return show.coreTime;
  if (name.startsWith("metrics.")) return (value) => showMetric(name.slice(8), value);
  return name.includes(".") ? show.number : FIGURE_FORMATS[name.match(/_[a-z]+$/)?.[0]] ?? show.number;
}

function realness({ exceeds_spread: exceeds, difference, margin }) {
  if (exceeds) return el("span.badge.accent", "yes");
  return measured(exceeds) || Math.abs(difference) <= margin ? el("span.faint", "no") : null;
}

function differenceCard(title, rows, first, formatOf) {
  const shown = rows.filter((row) => row.a || row.b);
  const figure = (label, key, minor) =>
    ({ title: label, format: show.plain, minor, value: (row) => (measured(row[key]) ? formatOf(row)(row[key], greatest([row.a, row.b])) : null) });
  return shown.length > 0 && card(title, table([
    { ...first, wide: true }, figure("A", "a"), figure("B", "b"),
    { title: "Change", format: show.plain, value: (row) => (measured(row.change) ? show.change(100 * row.change) : "new"),
      share: (row) => Math.abs(row.change ?? 1), colour: (row) => (row.difference > 0 ? "plot1" : "plot0") },
    figure("Spread of like runs", "spread", true), { title: "Real", value: realness, minor: true },
  ], shown, { limit: 8 }));
}

function comparisonCards(answer) {
  const side = (label, { name, runs, first_start: start, truncated }) => [label, answer.app
    ? `${name}: ${truncated ? "its latest " : ""}${show.several(runs, "run")}, from ${show.minute(start)}`
    : ["Job ", link(name, "jobs", name, { run: here().query[`${label.toLowerCase()}_run`] }), `, started ${show.minute(start)}`]];
  const cpuTime = () => show.coreTime;
  const figures = { title: "Of a run", value: (row) => labelOf(row.name.replace(/^\w+\./, "")) };
  return [
    styled(el("section.verdict", answer.words.conclusion && el("h2", answer.words.conclusion),
      factList([side("A", answer.a), side("B", answer.b)])), { ink: "var(--accent)" }),
    [answer.reason, answer.words.profiles].map((text) => text && notice("warn", show.sentence(text))),
    differenceCard("Totals", answer.figures.filter(({ name }) => !name.includes(".")), figures, (row) => figureFormat(row.name)),
    differenceCard("CPU time by function", answer.functions,
      { title: "Function", value: (row) => el("span", codeName(row), el("small.sub", row.module)) }, cpuTime),
    differenceCard("CPU time by kind of code", answer.categories,
      { title: "Kind", value: (row) => el("span", swatch(CATEGORY_COLOURS[row.name]), categoryLabel(row.name)) }, cpuTime),
    differenceCard("Counters and their ratios", answer.figures.filter(({ name }) => name.includes(".")), figures, (row) => figureFormat(row.name)),
    note("A difference is real where it exceeds both the spread between like runs and the error of sampling."),
  ];
}

async function compareView(_machine, _name, typed) {
  // A period such as 14d..7d would mean other runs tomorrow.
  const pinned = (text) => (typed.app && text && !text.includes("=") ? text.split("..").map(absoluteTime).join("..") : text);
  const query = { ...typed, a: pinned(typed.a), b: pinned(typed.b) };
  if (query.a !== typed.a || query.b !== typed.b) history.replaceState(history.state, "", address("compare", null, query));
  const answer = query.a && query.b && (await getTyped("compare", pick(query, "a", "b", "app", "a_run", "b_run", "uid"), [404]));
  const form = queryForm(el("div.row", textField("A", "a", query, query.app ? "version=1" : "4711"),
    textField("B", "b", query, query.app ? "version=2" : "4712"), textField("Application", "app", query, "for tags, periods"), el("button", "Compare")));
  // The number of a run belongs to the id that came with it.
  form.onsubmit = (event) => {
    event.preventDefault();
    refine(Object.fromEntries(Object.keys(formValues(form)).map((name) => [`${name}_run`, null])));
  };
  const help = emptyState("See what changed", "Give the ids of two jobs.",
    ["Or give an application, and two of its tags such as ", code("version=1"), ", or two periods such as ", code("14d..7d"), " and ", code("7d..")]);
  return {
    title: "Compare",
    content: [el("div.top", heading("Compare"), form),
      !answer ? el("section", help) : answer.error ? [notice("warn", show.sentence(answer.error)), el("section", help)] : comparisonCards(answer)],
  };
}
