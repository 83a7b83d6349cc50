// An application's fitted models, and what they say a change would do.

const MODEL_UNITS = { runtime: show.duration, power: show.watts, energy: show.energy };

// A model of runtime mostly rests on cycles, which are only the runtime under another name. What
// matters then is what the cycles rest on.
function counterRanking(model, fit) {
  const behind = fit.cycles && model !== fit.cycles && model.kind === "runtime" && fit.cycles.ranking?.length ? fit.cycles : null;
  const weights = new Map();
  const add = (counter, percent) => weights.set(counter, (weights.get(counter) ?? 0) + percent);
  for (const { counter, share_percent: percent } of model.ranking ?? [])
    if (counter === behind?.target) for (const cause of behind.ranking) add(cause.counter, percent * cause.share_percent / 100);
    else add(counter, percent);
  return [...weights].filter(([, percent]) => percent >= 1).sort((a, b) => b[1] - a[1]);
}

const modelTable = (fit) =>
  table([
    { title: "Predicts", value: (model) => labelOf(model.target) },
    { title: "Runs", value: (model) => model.rows, format: show.whole, minor: true },
    { title: "Error", value: (model) => quotient(model.error_percent, 100), format: show.percent },
    { title: "Error of guessing the mean", value: (model) => quotient(model.mean_error_percent, 100), format: show.percent, minor: true },
    { title: "Counters that matter", wide: true,
      value: (model) => (counterRanking(model, fit).length
        ? el("span", counterRanking(model, fit).map(([counter, percent]) =>
          heat(el("span.share", { title: counter }, `${labelOf(counter)} ${Math.round(percent)}%`), percent / 100)))
        : null) },
    { title: "Notes", value: (model) => model.notes?.join(" ") || null, wide: true, minor: true },
  ], fit.models);

function whatIfAnswer(answer) {
  const effects = [
    ...answer.targets.map((target) => ({ ...target, name: labelOf(target.target), format: MODEL_UNITS[target.kind] })),
    answer.energy_j && { ...answer.energy_j, name: "Energy of the run", format: show.energy },
    ...answer.inputs.filter((input) => !answer.targets.some(({ target }) => target === input.name))
      .map((input) => ({ ...input, name: `${labelOf(input.name)} (${input.cause})` })),
  ].filter(Boolean);
  const figure = (title, key) => ({
    title, format: show.plain,
    value: (row) => (measured(row[key]) ? (row.format ?? show.number)(row[key], greatest([row.before, row.after])) : null),
  });
  const { advice } = answer;
  return [
    table([{ title: "", value: (row) => row.name }, figure("A typical run", "before"), figure("With the change", "after"),
      { title: "Change", value: (row) => row.change_percent, format: show.change },
      { title: "Margin", value: (row) => row.margin_percent, format: (points) => `±${points.toFixed(1)} points`, minor: true }], effects),
    advice && el("p.good", `Run at ${show.gigahertz(advice.frequency_ghz)}: `,
      `energy ${show.change(-advice.energy_saving_percent)}, runtime ${show.change(advice.slowdown_percent)}.`),
    [...new Set([...effects.map(({ reason }) => reason), ...answer.warnings])].map((text) => text && el("p.warn", show.sentence(text))),
    note("The typical run is the most central of those that the model was fitted to. ",
      "Models show what went together in those runs, which need not be cause and effect."),
  ];
}

const shellWord = (text) => (/^[\w.,:@%+=/-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

async function whatIfCard(app, fit, query) {
  const has = (role) => fit.inputs.find((input) => input.role === role && input.most > 1.02 * input.least);
  const spellings = (name) => [...labels].filter(([, { label }]) => label === labelOf(name)).map(([spelling]) => spelling);
  const counter = has("counter") && (spellings(has("counter").name)[0] ?? has("counter").name);
  const fields = [
    counter && ["change", "Change counters, %", `${counter}=-20`],
    has("frequency") && ["frequency", "Frequency, GHz", "1.8"],
    has("cores") && ["cores", "Cores", "16"],
    has("frequency") && ["slowdown", "Least energy, % slower at most", "5"],
  ].filter(Boolean);
  if (!fields.length)
    return card("What if", note("The runs of this model were all alike, so it cannot say what a change would do. ",
      "Record runs at other sizes or frequencies, then fit it again with ", code(`coretally model fit --app ${shellWord(app)}`), "."));
  const question = pick(query, ...fields.map(([name]) => name));
  const answer = Object.values(question).some(Boolean) && (await tryGet(["apps", app, "model"], question));
  return card("What if",
    queryForm(el("div.row", fields.map(([name, label, example]) => textField(label, name, query, example)), el("button", "Predict"))),
    answer && (answer.error ? notice("warn", show.sentence(answer.error)) : whatIfAnswer(answer.what_if)));
}

async function modelCards({ status }, { app, has_model: stored }, query) {
  const command = `coretally model fit --app ${shellWord(app)}`;
  if (!status.caller.reader)
    return card("Model", note("To model your own runs, use ", code(`${command} --output model.json`), " and then ",
      code("coretally model what-if model.json"), ". The stored model is of every user's runs, so only admins and readers see it."));
  if (!stored)
    return card("Model", note("None is stored. With 6 or more runs, an admin can fit one with ", code(command), "."));
  const fit = await tryGet(["apps", app, "model"]);
  if (fit.error) return card("Model", notice("warn", show.sentence(fit.error)));
  return [
    card("Model", modelTable(fit), fit.fitted && note(`Fitted ${show.minute(fit.fitted)}. Errors are on runs left out of the fit.`)),
    await whatIfCard(app, fit, query),
  ];
}
