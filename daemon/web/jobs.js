// Lists of runs.

const whichRun = (run) => ({ run: run.run, uid: run.scope });
const owner = (run) => run.user ?? (measured(run.uid) ? `uid ${run.uid}` : null);

// As its user knows it: an array's task is 100_4.
const jobName = (run) =>
  (measured(run.array_task_id) && run.array_job_id ? `${run.array_job_id}_${run.array_task_id}` : run.id) +
  (run.run > 1 ? ` (run ${run.run})` : "");

const jobLink = (run) => el("span", { title: jobName(run) }, link(jobName(run), "jobs", run.id, whichRun(run)));

const configuration = (run) =>
  [measured(run.ranks) && show.several(run.ranks, "rank"), measured(run.threads) && show.several(run.threads, "thread")]
    .filter(Boolean).join(" × ") || null;

function outcome(run) {
  const { state } = run.words;
  const tone = { running: "accent", completed: "good", finished: "faint", lost: "warn", cancelled: "warn", requeued: "warn" }[state];
  const title = { lost: "Its end was never seen.", finished: "Its outcome is not known." }[state] ?? "";
  return el("span.state", { title }, swatch(tone ?? "bad"), state);
}

const useColumn = {
  title: "CPU use", sort: "cpu_use", format: show.percent,
  value: (row) => row.metrics?.cpu_utilization, share: (row) => row.metrics?.cpu_utilization,
  colour: (row) => (row.metrics.cpu_utilization < 0.5 ? "plot1" : "accent"),
};

const energyColumn = (sums = (row) => row) => ({
  title: "Energy", sort: "energy", format: show.energy, minor: true,
  value: (row) => sums(row).energy_total_j, lack: (row) => lacks(sums(row), "energy_total_j"),
});

// What runTable() reads. A whole run may have 1,000 steps.
const RUN_TABLE_FIELDS = "id,run,scope,name,array_job_id,array_task_id,app,ranks,threads,tags,user,uid,state,outcome," +
  "exit_code,start,runtime_s,cpu_count,core_hours,metrics,energy_total_j,covered,nodes,merged_nodes,limits,findings";

const findingBadges = ({ findings }) =>
  findings?.length ? el("span", findings.map(({ code: name, message }) => el("span.badge.warn", { title: message }, name))) : null;

// On a phone the first cell carries what the hidden columns would say.
const runCell = (run) => el("span", jobLink(run),
  run.name ? el("small.sub", { title: run.name }, run.name) : el("small.sub.phone", run.app),
  el("small.sub.phone", show.minute(run.start)));

const runTable = (runs, { app = true, users = true, ...options } = {}) =>
  table([
    { title: "Job", sort: "id", value: runCell },
    app ? { title: "Application", sort: "app", minor: true, value: (run) => appLink(run.app) }
      : { title: "Configuration", minor: true, value: (run) => joined([configuration(run), show.tags(run.tags)]) || null },
    users && { title: "User", sort: "user", minor: true, value: owner },
    { title: "State", value: (run) => el("span", outcome(run), el("span.phone", findingBadges(run))) },
    { title: "Start", sort: "start", minor: true, value: (run) => show.minute(run.start) },
    { title: "Runtime", sort: "runtime", minor: true, value: (run) => run.runtime_s, format: show.duration },
    { title: "CPUs", sort: "cpus", minor: true, value: (run) => run.cpu_count, format: show.whole },
    { title: "Core-hours", sort: "core_hours", minor: true, value: (run) => run.core_hours, format: show.hours, lack: (run) => run.words.nodes },
    useColumn, energyColumn(),
    { title: "Findings", wide: true, minor: true, value: findingBadges },
  ], runs, options);

// A page of runs as the address orders them, and what draws it.
async function runList(machine, query, filters, { limit = 50, ...options } = {}) {
  const order = { sort: query.sort ?? "start", reverse: query.reverse };
  const answer = await getTyped("jobs", { ...filters, ...order, after: query.after, limit, count: 1, fields: RUN_TABLE_FIELDS });
  if (answer.error) return notice("warn", show.sentence(answer.error));
  const steps = order.sort !== "start" ? undefined : order.reverse ? ["Older", "Newer"] : ["Newer", "Older"];
  return answer.total > 0 && [
    answer.jobs.length > 0 && runTable(answer.jobs, { ...options, order, users: machine.status.caller.reader }),
    pager(answer, answer.jobs, "job", steps),
  ];
}

// The menu has both the daemon's states and its outcomes.
const JOB_STATES = [
  ["", "Any"], ["running", "Running"], ["finished", "Finished"], ["completed", "Completed"], ["failed", "Failed"],
  ["out_of_memory", "Out of memory"], ["timeout", "Timeout"], ["cancelled", "Cancelled"], ["requeued", "Requeued"],
  ["killed", "Killed"], ["lost", "Lost"],
];

const firstJobSteps = ({ status, topology }) => [
  topology.has_imported_runs && !status.caller.reader ? "Your jobs appear here soon after they start."
    : ["Jobs appear here as the scheduler starts them. To make one now, run ", code("coretally run -- COMMAND"), "."],
];

async function jobsView(machine, _, query) {
  const others = [["app", "Application"], (machine.status.caller.reader || query.user) && ["user", "User"], ["account", "Account"],
    ["partition", "Partition"], ["host", "Node"]].filter(Boolean);
  const filters = pick(query, "search", "state", "outcome", "since", "until", "uid", "no_app", ...others.map(([name]) => name));
  const list = await runList(machine, query, filters);
  const chooseState = (value) =>
    refine({ state: null, outcome: null, [["running", "finished", "lost"].includes(value) ? "state" : "outcome"]: value });
  const filtered = Object.values(filters).some(Boolean);
  const none = filtered ? emptyState("No job matches", clearLink())
    : warnings.size ? emptyState("The stored jobs cannot be read", ["See ", statusLink("Status"), " for the cause and the remedy."])
      : emptyState("No job yet", ...firstJobSteps(machine));
  return {
    title: "Jobs", refresh_s: 5,
    content: [
      heading(machine.status.caller.reader ? "Jobs" : "Your jobs", query.no_app && "without an application",
        query.uid && `of uid ${query.uid}`, list && filtered && clearLink()),
      el("section",
        queryForm(
          el("div.row", searchField(query, "Id, name, application or user"),
            menu("State", JOB_STATES, query.outcome ?? query.state, chooseState), periodFields(query), el("button", "Search")),
          fold("More filters", others.some(([name]) => query[name]),
            el("div.row", others.map(([name, label]) => textField(label, name, query))))),
        list || none),
    ],
  };
}
