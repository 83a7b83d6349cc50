// Lists of runs.
"use strict";

const whichRun = (run) => ({ run: run.run, uid: run.scope });
const owner = (run) => run.user ?? (measured(run.uid) ? `uid ${run.uid}` : null);

const configuration = (run) =>
  [measured(run.ranks) && show.several(run.ranks, "rank"), measured(run.threads) && show.several(run.threads, "thread")]
    .filter(Boolean).join(" × ") || null;

function outcome(run) {
  if (run.state === "running") return el("span.good", "running");
  if (run.state === "lost") return el("span.warn", { title: "Its end was never seen." }, "lost");
  if (run.exit_code && ["failed", "completed", null].includes(run.outcome)) return el("span.warn", `exit ${run.exit_code}`);
  if (!run.outcome) return el("span", { title: "Its outcome is not known." }, "finished");
  return el(run.outcome === "completed" ? "span" : "span.warn", run.outcome.replaceAll("_", " "));
}

// The columns that runs, applications, nodes and CPUs have in common.
const figureColumns = (why) => [
  { title: "CPU use", value: (row) => row.metrics.cpu_utilization, format: show.percent },
  { title: "IPC", value: (row) => row.metrics.ipc, format: show.fixed, reason: why.event("instructions") },
  { title: "Energy", value: energyOf, format: show.joules, total: "energy_total_j", reason: why.energy },
];

// What runTable() reads. A whole run may have 1,000 steps.
const RUN_TABLE_FIELDS = "id,run,scope,app,ranks,threads,tags,user,uid,state,outcome,exit_code,start,runtime_s,cpu_count," +
  "metrics,energy_total_j,covered,nodes,merged_nodes,limits,reason,findings";

const runTable = (runs, why, limit, { app = true } = {}) =>
  table([
    { title: "Job", value: (run) => link(run.run > 1 ? `${run.id} (run ${run.run})` : run.id, "jobs", run.id, whichRun(run)) },
    app ? { title: "Application", value: (run) => appLink(run.app) }
      : { title: "Configuration", value: (run) => joined([configuration(run), show.tags(run.tags)]) || null },
    { title: "User", value: owner },
    { title: "State", value: outcome },
    { title: "Start", value: (run) => show.time(run.start) },
    { title: "Runtime", value: (run) => run.runtime_s, format: show.duration },
    { title: "CPUs", value: (run) => run.cpu_count, format: show.whole },
    ...figureColumns(why),
    { title: "Findings", wide: true,
      value: (run) => run.findings.length
        ? el("span", run.findings.map(({ code, message }) => el("span.badge.warn", { title: message }, code)))
        : null },
  ], runs, limit);

function pager(answer, onward, back) {
  const { view, name, query } = here();
  const links = [
    query.after && link(back, view, name, { ...query, after: null }),
    measured(answer.next) && link(onward, view, name, { ...query, after: answer.next }),
  ].filter(Boolean);
  return links.length > 0 && el("p.row", links);
}

// A date without a zone is the browser's, like those shown. The daemon would take it as UTC.
function withZone(text) {
  const [, day, clock = "00:00"] = text?.trim().match(/^(\d{4}-\d\d-\d\d)(?:[ T]([\d:]+))?$/) ?? [];
  return (day && new Date(`${day}T${clock}`).toJSON()) ?? text;
}

async function jobsView(machine, _, query) {
  const { app, user, state, since, after } = query;
  const answer = await tryGet("jobs", { app, user, state, since: withZone(since), after, limit: 50, fields: RUN_TABLE_FIELDS });
  if (answer.error && answer.status !== 400) throw Object.assign(new Error(answer.error), answer);
  const fields = [
    ["app", "Application", ""], machine.status.caller.reader && ["user", "User", ""], ["since", "Since", "2h or 2027-01-02"],
  ].filter(Boolean);
  const states = [["", "any"], ...["running", "finished", "lost"].map((each) => [each, each])];
  const stateMenu = menu("State", states, state, () => form.requestSubmit());
  stateMenu.lastChild.name = "state";
  const form = queryForm(fields, query, "Filter", stateMenu);
  const none = app || user || state || since ? "No job matches." : "No job yet. To make one: coretally run -- COMMAND";
  return {
    title: "Jobs", refresh_s: 5,
    content: [
      el("h1", "Jobs"),
      el("section", form,
        answer.error ? el("p.warn", answer.error)
          : [answer.jobs.length ? runTable(answer.jobs, reasons(machine)) : note(none), pager(answer, "Older", "Newest")]),
    ],
  };
}
