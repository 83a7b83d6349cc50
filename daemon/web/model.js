// An application's fitted models, and what they say a change would do.
"use strict";

const MODEL_UNITS = { runtime: show.duration, power: show.watts, energy: show.joules };

const modelTable = (models) =>
  table([
    { title: "Predicts", value: (model) => model.target },
    { title: "Form", value: (model) => model.form },
    { title: "Runs", value: (model) => model.rows, format: show.whole },
    { title: "Error", value: (model) => quotient(model.error_percent, 100), format: show.percent },
    { title: "Error of guessing the mean", value: (model) => quotient(model.mean_error_percent, 100), format: show.percent },
    { title: "Counters that matter", wide: true,
      value: (model) => model.ranking?.length
        ? el("span", model.ranking.map(({ counter, share_percent: percent }) =>
          heat(el("span.share", `${counter} ${Math.round(percent)}%`), percent / 100)))
        : null },
    { title: "Notes", value: (model) => model.notes?.join(" ") || null, wide: true },
  ], models);

function whatIfAnswer(answer) {
  const effects = [
    ...answer.targets.map((target) => ({ ...target, name: target.target, format: MODEL_UNITS[target.kind] })),
    answer.energy_j && { ...answer.energy_j, name: "energy", format: show.joules },
    ...answer.inputs.filter((input) => !answer.targets.some(({ target }) => target === input.name)).map((input) => ({ ...input, name: `${input.name} (${input.cause})` })),
  ].filter(Boolean);
  const figure = (title, key) => ({
    title, format: show.plain,
    value: (row) => (measured(row[key]) ? (row.format ?? show.number)(row[key]) : null),
  });
  const { advice } = answer;
  return [
    table([{ title: "", value: (row) => row.name }, figure("Now", "before"), figure("Then", "after"),
      { title: "Change", value: (row) => row.change_percent, format: show.change },
      { title: "Margin", value: (row) => row.margin_percent, format: (points) => `±${points.toFixed(1)}` }], effects),
    advice && el("p.good", `Run at ${show.gigahertz(advice.frequency_ghz)}: `,
      `energy ${show.change(-advice.energy_saving_percent)}, runtime ${show.change(advice.slowdown_percent)}.`),
    answer.warnings.map((warning) => el("p.warn", warning)),
    note("Models show what went together in the training runs, which need not be cause and effect."),
  ];
}

async function modelCard({ status }, snapshot, query) {
  if (!status.caller.reader)
    return card("Model", note("A model is fitted to every user's runs, so only admins and readers see it."));
  if (!snapshot.has_model)
    return card("Model", note("None is stored. An admin can fit one with ", el("code", "coretally model fit --app NAME"), "."));
  const path = `apps/${escaped(snapshot.app)}/model`;
  const fit = await tryGet(path);
  if (fit.error) return card("Model", note(fit.error));
  const has = (role) => fit.inputs.find((input) => input.role === role && input.most > 1.02 * input.least);
  const fields = [
    has("counter") && ["change", "Change counters, %", `${has("counter").name}=-20`],
    has("frequency") && ["frequency", "Frequency, GHz", "1.8"],
    has("cores") && ["cores", "Cores", "16"],
    has("frequency") && ["slowdown", "Least energy, % slower at most", "5"],
  ].filter(Boolean);
  const question = Object.fromEntries(fields.map(([name]) => [name, query[name]]));
  const answer = Object.values(question).some(Boolean) && (await tryGet(path, question));
  return [
    card("Model", fit.fitted && note(`Fitted ${show.time(fit.fitted)}. Errors are on runs left out of the fit.`),
      modelTable([...fit.models, fit.cycles].filter(Boolean))),
    card("What if", queryForm(fields, query, "Predict"),
      answer && (answer.error ? el("p.warn", answer.error) : whatIfAnswer(answer.what_if))),
  ];
}
