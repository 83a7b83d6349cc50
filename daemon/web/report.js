// What a period's jobs were given and used, and the nodes that were slow in it.

const GROUPINGS = { account: "Account", partition: "Partition", user: "User", app: "Application", node: "Node" };

const kilowattHours = (value, most = value) => show.energy(KWH_J * value, KWH_J * most);
const kilograms = (value) => (value < 999.5 ? `${show.number(value)} kg` : show.scaled(value / 1000, "t"));

// In percent, against the period before.
function growth(row, key) {
  const ratio = quotient(row[key], row.previous?.[key]);
  return measured(ratio) ? 100 * (ratio - 1) : null;
}

function reportTiles({ total: sums, carbon_intensity_g_per_kwh: intensity }) {
  const tile = (label, key, format, reason) => ({
    label, value: sums[key], format, reason, lack: lacks(sums, key),
    detail: measured(growth(sums, key)) && show.change(growth(sums, key)),
  });
  return tiles(tile("Jobs", "runs", show.whole), tile("Core-hours", "core_hours", show.hours, "no job's CPUs are known"),
    tile("Core-hours used", "used_core_hours", show.hours, "no job's CPU time is known"),
    sums.gpu_hours > 0 && tile("GPU-hours", "gpu_hours", show.hours),
    tile("Energy", "energy_kwh", kilowattHours, "no job's energy is known"),
    tile("CO₂", "co2_kg", kilograms, !measured(intensity) && "it needs carbon-intensity in the daemon's configuration"));
}

function reportTable({ rows, by }, period) {
  const column = (title, key, format, more) =>
    ({ title, format, minor: true, value: (row) => row[key], lack: (row) => lacks(row, key), ...more });
  const named = ({ key }) => (!measured(key) ? el("span.faint", "(none)")
    : by === "app" ? appLink(key, period) : link(key, "jobs", null, { ...period, [by === "node" ? "host" : by]: key }));
  const use = (row) =>
    (Math.abs(row.covered.core_hours - row.covered.used_core_hours) < 0.01 ? quotient(row.used_core_hours, row.core_hours) : null);
  return table([
    { title: GROUPINGS[by], value: named }, column("Jobs", "runs", show.whole, { lack: null, minor: false }),
    column("Core-hours", "core_hours", show.hours, { minor: false, share: (row) => quotient(row.core_hours, rows[0].core_hours) }),
    { title: "Change", value: (row) => growth(row, "core_hours"), format: show.change, minor: true },
    column("Used", "used_core_hours", show.hours), { title: "CPU use", value: use, format: show.percent },
    rows.some((row) => row.gpu_hours > 0) && column("GPU-hours", "gpu_hours", show.hours),
    column("Energy", "energy_kwh", kilowattHours), column("CO₂", "co2_kg", kilograms),
  ], rows, { limit: 20 });
}

function slowNodesCard({ nodes, error }) {
  if (error) return failedPart("Slow nodes", error);
  return card("Slow nodes", nodes.length === 0 ? note("None was slower than its peers, in the runs that can be compared.") : table([
    { title: "Node", value: (node) => link(node.host, "jobs", null, { host: node.host }) },
    { title: "Slow in", value: (node) => `${node.slow_runs} of ${show.several(node.compared_runs, "run")}`, minor: true },
    { title: "Last in job", value: (node) => link(node.id, "jobs", node.id, { run: node.run }), minor: true },
    { title: "What was seen", value: (node) => node.message, wide: true },
  ], nodes, { limit: 10 }));
}

// What depends on the reader's calendar goes into the address. A whole month or year is set beside
// the one before, which may be of another length.
function pinnedReport(query) {
  if (!query.since && !query.until) return { ...query, ...periods().get("Last 30 days") };
  const [name] = [...periods()].find(([, { since, until }]) => until && since === query.since && until === query.until) ?? [];
  if (!name || query.previous_since) return query;
  const start = new Date(query.since);
  return { ...query, previous_since: utc(new Date(start.getFullYear(), start.getMonth() - (name === "Last year" ? 12 : 1))) };
}

async function reportView(machine, _, typed) {
  const { status } = machine;
  const query = pinnedReport(typed);
  if (query !== typed) history.replaceState(history.state, "", address("report", null, query));
  const period = pick(query, "since", "until");
  const asked = { ...period, by: query.by ?? "account", previous_since: query.previous_since };
  const [answer, slow] = await Promise.all([
    getTyped("report", { ...asked, limit: 1000 }), status.caller.reader && isSite(machine) && tryGet("slow-nodes", period),
  ]);
  const title = status.caller.reader ? "Report" : "Your report";
  const form = queryForm(el("div.row", periodFields(query, { bounded: true }), el("button", "Show")));
  if (answer.error) return { title, content: [el("div.top", heading(title), form), notice("warn", show.sentence(answer.error))] };
  const groupings = Object.entries(GROUPINGS);
  return {
    title,
    content: [
      el("div.top", heading(title, `${answer.since ? show.minute(answer.since) : "All"} to ${answer.until ? show.minute(answer.until) : "now"}`,
        answer.total.previous?.runs > 0 && answer.total.runs > 0 && `changes are against the period from ${show.minute(answer.previous_since)}`), form),
      answer.total.runs > 0 && reportTiles(answer), slow.nodes?.length > 0 && slowNodesCard(slow),
      el("section", answer.total.runs === 0 ? emptyState("No job ran in this period", ["Choose another period, or see ", link("all the jobs", "jobs"), "."]) : [
        el("div.row.apart", menu("By", groupings, answer.by, (by) => goTo({ by })),
          downloadButton("Download CSV", "report", { ...asked, format: "csv" }, `coretally-by-${answer.by}.csv`)),
        reportTable(answer, period),
        el("div.pager", el("span.faint", "A job that crosses an edge of the period counts by the part inside it.",
          answer.rows_left_out > 0 && ` The totals and the CSV also have ${show.several(answer.rows_left_out, "smaller row")}.`), pinnedLink())]),
      slow && !slow.nodes?.length && slowNodesCard(slow),
    ],
  };
}
