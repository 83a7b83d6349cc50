// What works and what does not, in the words of `coretally doctor`, and why a figure is missing.

const statusLink = (text) => link(text, "status");

// `machine` has the daemon's status, events and topology. What it lacks explains nothing about runs
// that came from elsewhere, which have only their own reason.
function reasons({ status, events, topology }, run = null, local = !topology?.has_imported_runs) {
  const own = run?.reason?.startsWith("not measured: ") ? null : run?.reason;
  const otherwise = own ?? (local ? "no reading for this time" : run ? "not in that node's record" : "not in the nodes' records");
  const known = new Map();
  // Figures with the same reason are named together, so the same text gives the same function.
  function remediable(text) {
    if (!known.has(text)) known.set(text, () => [text, !report && ["; see ", statusLink("the remedy")]]);
    return known.get(text);
  }
  const metered = status?.sources?.some(({ name, available }) => available && /powercap|rapl|hwmon|acpi|cray/i.test(name));
  function event(name) {
    const entry = events?.events?.find((each) => each.name === name);
    const reason = local && (entry ? entry.reason : `${name} is not among the events counted`);
    return reason ? remediable(reason) : otherwise;
  }
  return { local, event, otherwise, energy: local && !metered ? remediable("this node has no working energy meter") : otherwise };
}

// What bears on every view: faults, a pause, and answers that lack the stored runs.
function healthNotices({ health }) {
  const checks = health.checks.filter(({ name, state }) => state === "problem" || name === "pause");
  return [
    checks.map(({ state, detail, remedy }) =>
      notice(state === "problem" ? "bad" : "warn", el("b", show.sentence(detail ?? state)), " ", remedy)),
    [...warnings].filter((warning) => !checks.some(({ detail }) => detail?.startsWith(warning.split(":")[0]))).map((warning) =>
      notice("bad", el("b", show.sentence(warning)), " This view has only the runs in the daemon's memory.")),
  ];
}

function checksCard(title, checks, tone) {
  return checks.length > 0 && card(title, el("dl.checks", checks.map(({ name, state, detail, remedy }) =>
    el("div", el("dt", swatch(tone), name),
      el("dd", detail ?? state, remedy && el("p", el("b", "Remedy: "), remedy))))));
}

function statusView({ status, events, health }) {
  const inState = (wanted) => health.checks.filter(({ state }) => state === wanted);
  const samples = status.role !== "site";
  const counted = events.events.filter(({ available }) => available);
  return {
    title: "Status", refresh_s: 10,
    content: [
      heading("Status", `coretally ${status.version} on ${status.host}`, `up since ${show.minute(status.started)}`),
      tiles(
        samples && { label: "Samples", value: status.samples, format: show.whole, detail: `one every ${show.duration(status.interval_s)}` },
        samples && { label: "CPU time per sample", value: status.cost?.cpu_us_per_sample, format: (us) => `${show.whole(us)} µs` },
        { label: "Memory", value: status.cost?.memory_bytes, format: show.bytes },
        { label: "Database", value: status.storage?.database_bytes, format: show.bytes,
          detail: measured(status.storage?.free_bytes) && `${show.bytes(status.storage.free_bytes)} free on its disk` }),
      checksCard("Needs attention", inState("problem"), "bad"), checksCard("Working", inState("ok"), "good"),
      checksCard("Not measured", inState("missing"), "faint"),
      counted.length > 0 && card("Events", table([
        { title: "Counts", value: (event) => labelOf(event.name) },
        { title: "Event", value: (event) => code(event.name), minor: true },
        { title: "Coverage", value: (event) => event.coverage, format: show.percent },
        { title: "Details", value: (event) => event.description, wide: true, minor: true },
      ], counted)),
    ],
  };
}
