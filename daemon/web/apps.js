// Applications: their ranking, and each one's totals and runs.

const APP_TABLE_FIELDS = "app,runs,running,lost,nested,lost_sums,core_hours,cpu_s,metrics,energy_total_j,last_start," +
  "covered,runs_lacking_nodes,runs_over_limits";

// Its own, or where it has only nested or lost runs, theirs.
const appSums = (app) => (app.words.sums ? app[app.words.sums] : app);

const WASTE_ROWS = 8;

const wasteCard = (title, first, rows) =>
  card(title, table([
    first,
    { title: "Wasted core-hours", value: (row) => row.wasted_core_hours, format: show.hours, lack: (row) => lacks(row, "wasted_core_hours") },
    { title: "Of those given", value: (row) => row.wasted_share, format: show.percent },
    { title: "Wasted energy", value: (row) => row.wasted_energy_j, format: show.energy, lack: (row) => lacks(row, "wasted_energy_j"), minor: true },
  ], rows.filter((row) => row.wasted_core_hours > 0)),
  rows.length === WASTE_ROWS && note(`These are the ${WASTE_ROWS} greatest. `, code("coretally waste"), " lists more."));

const appOrNone = (app, period) => appLink(app, period) ?? link("(no application)", "jobs", null, { ...period, no_app: 1 });

function appTable(apps, order, period) {
  const most = greatest(apps.map((app) => appSums(app).core_hours));
  return table([
    { title: "Application", sort: "app", value: (app) => appOrNone(app.app, period) },
    { title: "Runs", sort: "runs", value: (app) => app.words.runs, format: show.plain },
    { title: "Running", value: (app) => app.running || null, format: show.whole, minor: true },
    { title: "Core-hours", sort: "core_hours", value: (app) => appSums(app).core_hours, format: show.hours,
      share: (app) => quotient(appSums(app).core_hours, most), lack: (app) => lacks(appSums(app), "core_hours") },
    { title: "Used", value: (app) => quotient(appSums(app).cpu_s, 3600), format: show.hours, minor: true,
      lack: (app) => lacks(appSums(app), "cpu_s") },
    { ...useColumn, share: null },
    { title: labelOf("ipc"), value: (app) => app.metrics.ipc, format: show.fixed, minor: true },
    energyColumn(appSums),
    { title: "Last start", sort: "last_start", value: (app) => app.last_start && show.minute(app.last_start), minor: true },
  ], apps, { order });
}

async function appsView(machine, _, query) {
  const period = pick(query, "since", "until");
  const order = { sort: query.sort ?? "core_hours", reverse: query.reverse };
  const overall = !query.search && !query.after;
  const [answer, waste, profile] = await Promise.all([
    getTyped("apps", { ...pick(query, "search", "after"), ...period, ...order, count: 1, limit: 25, fields: APP_TABLE_FIELDS }),
    machine.status.caller.reader && overall && tryGet("waste", { ...period, limit: WASTE_ROWS }), overall && tryGet("profile", period),
  ]);
  const filtered = query.search || query.since || query.until;
  const none = filtered ? emptyState("No application matches", clearLink())
    : warnings.size ? emptyState("The stored jobs cannot be read", ["See ", statusLink("Status"), " for the cause and the remedy."])
      : emptyState("No application has run yet", "An application is the program that a job spent its time in.", ...firstJobSteps(machine));
  return {
    title: "Applications",
    content: [
      heading(machine.status.caller.reader ? "Applications" : "Your applications", answer.total > 0 && filtered && clearLink()),
      el("section",
        queryForm(el("div.row", searchField(query, "Name"), periodFields(query), el("button", "Search"))),
        answer.error ? notice("warn", show.sentence(answer.error))
          : answer.total ? [appTable(answer.apps, order, period), pager(answer, answer.apps, "application")] : none),
      waste.error && !answer.error && failedPart("Waste", waste.error),
      waste.apps?.some((row) => row.wasted_core_hours) && el("div.columns",
        wasteCard("Waste by application", { title: "Application", value: (row) => appOrNone(row.app, period) }, waste.apps),
        wasteCard("Waste by user", { title: "User", value: (row) => link(owner(row), "jobs", null, { ...period, user: row.user ?? row.uid }) }, waste.users)),
      answer.total > 0 && profile && profileCard(profile, query,
        { title: "Where all their time went", source: { path: "profile", parameters: period, name: "all" } }),
    ],
  };
}

async function appView(machine, app, query) {
  const period = pick(query, "since", "until");
  const snapshot = await getTyped(["apps", app], period);
  const form = queryForm(el("div.row", periodFields(query), el("button", "Show")));
  if (snapshot.error) return { title: app, content: [heading(app), form, notice("warn", show.sentence(snapshot.error))] };
  const source = { path: ["apps", app, "profile"], parameters: period, name: app };
  const [profile, scaling, runs, model] = await Promise.all([
    tryGet(source.path, period),
    tryGet(["apps", app, "scaling"]), runList(machine, query, { app, ...period }, { limit: 10, app: false }),
    modelCards(machine, snapshot, query),
  ]);
  const why = reasons(machine);
  const sums = { ...snapshot, ...appSums(snapshot) };
  const spread = snapshot.spread.runtime_s;
  return {
    title: app,
    content: [
      el("div.top", heading(app, snapshot.running > 0 && `${snapshot.running} running`,
        snapshot.first_start && `first run ${show.minute(snapshot.first_start)}`, snapshot.last_start && `last ${show.minute(snapshot.last_start)}`,
        link("compare two tags or periods", "compare", null, { app })), form),
      snapshot.words.sums && notice("info", snapshot.words.sums_note),
      snapshot.last_start ? tiles({ label: "Runs", value: snapshot.words.runs, format: show.plain,
        detail: spread?.runs > 1 && `${show.duration(spread.min)} to ${show.duration(spread.max)} each` }, ...totalTiles(sums, why))
        : notice("info", show.sentence(snapshot.reason)),
      snapshot.last_start && profileCard(profile, query, { source }),
      scalingCard(scaling, query), runs && card("Runs", runs), model, snapshot.last_start && countersCards(sums, why),
    ],
  };
}
