// Chooses the view for the address, keeps it fresh, and says when it is not.

const VIEWS = new Map([
  ["node", { label: "Node", list: nodeView }],
  ["jobs", { label: "Jobs", list: jobsView, one: jobView }],
  ["apps", { label: "Applications", list: appsView, one: appView }],
  ["report", { label: "Report", list: reportView }],
  ["compare", { label: "Compare", list: compareView }],
  ["bandwidth", { label: "Bandwidth", list: bandwidthView }],
  ["status", { label: "Status", list: statusView }],
]);
const MENU_PAUSE_MS = 10000;
const PATIENCE_MS = 3000;
const MACHINE_AGE_MS = 5000;

const nav = el("nav");
const stamp = el("span.stamp", { role: "status" });
const banner = el("div.banner");
const main = el("main");
const page = {
  turn: 0, timer: null, pressed: false, pausedUntil: 0, machine: null, machineTime: 0,
  shown: null, shownTime: null, entry: null, scrolls: new Map(),
};

function tokenView(error) {
  function onsubmit(event) {
    event.preventDefault();
    sessionStorage.setItem("token", event.target.token.value.trim());
    render();
  }
  const form = el("form.row", { onsubmit },
    field("Token", el("input", { name: "token", type: "password", pattern: "[ -~]+", required: true })), el("button", "Open"));
  return { title: "Token", content: card("This daemon needs its token", note(show.sentence(error.message)), form) };
}

// What every view needs to know of the daemon.
async function loadMachine(unasked) {
  if (unasked && Date.now() - page.machineTime < MACHINE_AGE_MS) return page.machine;
  const [status, events, topology, health, names] = await Promise.all(
    [get("status"), get("events"), get("topology"), get("health"), labels.size ? {} : get("labels")]);
  for (const entry of Object.entries(names)) labels.set(...entry);
  page.machineTime = Date.now();
  return (page.machine = { status, events, topology, health });
}

// A site's daemon runs on a host that has no jobs of its own.
const isSite = ({ status, topology }) => status.role === "site" || topology.has_imported_runs;
const homeView = (machine) => (machine.status.caller.reader && !isSite(machine) ? "node" : "jobs");

function drawNav(machine, current) {
  const absent = machine.status.role === "site" ? ["node", !machine.topology.has_bandwidth && "bandwidth"] : [];
  const keys = [...VIEWS.keys()].filter((key) => key === current || !absent.includes(key));
  nav.replaceChildren(...keys.map((key) =>
    el("a", { href: address(key), ariaCurrent: key === current ? "page" : null }, VIEWS.get(key).label)));
}

async function loadView(unasked, turn) {
  const { view, name, query } = here();
  warnings.clear();
  if (report) {
    for (const entry of Object.entries(report.labels)) labels.set(...entry);
    return jobReport(report, query);
  }
  const machine = await loadMachine(unasked);
  // A view may rewrite the address, which by now may be another's.
  if (turn !== page.turn) return null;
  const current = view || homeView(machine);
  if (!unasked || !nav.firstChild) drawNav(machine, current);
  const build = VIEWS.get(current)?.[name ? "one" : "list"];
  if (!build) throw Object.assign(new Error("There is no such page."), { status: 404 });
  const built = await build(machine, name, query);
  return { ...built, content: [current !== "status" && healthNotices(machine), built.content] };
}

const RESTART_STEP = () => ["The page keeps trying. If this lasts, an admin can run ", code("coretally doctor"), " on the daemon's host."];

function failedView(error) {
  if (error.status === 401) return tokenView(error);
  const { view, name } = here();
  const lasting = error.status < 500 && error.status !== 429;
  const step = !lasting ? RESTART_STEP()
    : name && VIEWS.has(view) ? link(`Search for “${name}”`, view, null, { search: name }) : link("Go to the jobs", "jobs");
  const title = error.status === 404 ? "Not found" : error.status === 403 ? "Not for you to see" : "This cannot be shown now";
  return {
    title, failure: !lasting && error.message, refresh_s: lasting ? null : 5,
    content: [error.status && page.machine && healthNotices(page.machine), el("section", emptyState(title, show.sentence(error.message), step))],
  };
}

// `trouble` says why the view is not fresh, or is null.
function markStale(trouble) {
  const age = page.shownTime ? ` The figures shown are from ${show.clock(page.shownTime)}. ` : " ";
  banner.replaceChildren(...(trouble ? [notice("bad", el("b", show.sentence(trouble)), age, RESTART_STEP())] : []));
  main.classList.toggle("stale", Boolean(trouble));
  if (trouble) setStamp("bad", "Not up to date");
}

const setStamp = (tone, text) => stamp.replaceChildren(swatch(tone), text);

// A refresh would swallow a click, close a menu, or drop the focus or a selection.
const inUse = () =>
  page.pressed || Date.now() < page.pausedUntil || !getSelection().isCollapsed ||
  main.querySelector("input:focus, a:focus-visible, button:focus-visible, summary:focus-visible");

function refresh() {
  if (!document.hidden && !inUse()) return render({ unasked: true });
  if (!banner.firstChild && page.shownTime) setStamp("warn", `Held at ${show.clock(page.shownTime)} while in use`);
  page.timer = setTimeout(refresh, 1000);
}

// Back and Forward return to where the reader was. Another view or page of a list starts at its top.
function placeFor(unasked) {
  if (unasked) return scrollY;
  const place = (hash) => hash?.split("?")[0] + new URLSearchParams(hash?.split("?")[1]).get("after");
  page.scrolls.set(page.entry, scrollY);
  if (!history.state) history.replaceState(Math.random(), "");
  page.entry = history.state;
  const paged = page.shown?.split("?")[0] === location.hash.split("?")[0];
  const list = paged && main.querySelector(".pager")?.closest("section");
  const top = list && list.offsetTop > innerHeight / 2 ? list.offsetTop - 16 : 0;
  return page.scrolls.get(page.entry) ?? (place(page.shown) === place(location.hash) ? scrollY : top);
}

function showView(view, unasked) {
  const place = placeFor(unasked);
  const typed = unasked ? [...main.querySelectorAll("input[name]")].filter((input) => input.value !== input.defaultValue) : [];
  const focused = main.contains(document.activeElement) && (document.activeElement.id || document.activeElement.name);
  main.replaceChildren(...[view.content].flat(Infinity).filter(Boolean));
  document.title = `${view.title} · coretally`;
  drawPlots();
  scrollTo(0, place);
  for (const { name, value } of typed) for (const input of document.getElementsByName(name)) input.value = value;
  if (focused) (document.getElementById(focused) ?? document.getElementsByName(focused)[0])?.focus({ preventScroll: true });
  if (!unasked) tip.hidden = true;
  page.shownTime = view.failure ? null : Date.now();
  markStale(null);
  if (report) stamp.replaceChildren(`Report of ${show.minute(report.time)}`);
  else if (view.failure) setStamp("bad", "Not up to date");
  else setStamp(view.refresh_s ? "good" : "faint", `${view.refresh_s ? "Live," : "As of"} ${show.clock(page.shownTime)}`);
  main.dataset.shown = page.shown = location.hash;
}

async function render({ unasked } = {}) {
  const turn = ++page.turn;
  const began = Date.now();
  clearTimeout(page.timer);
  pinTimes();
  if (!unasked && !report) setStamp("faint", "Loading");
  page.timer = setTimeout(() => markStale("the daemon is not answering yet"), PATIENCE_MS);
  const view = await loadView(unasked, turn).catch(failedView);
  // The address changes a moment before the event that says so.
  if (turn !== page.turn || (unasked && location.hash !== page.shown)) return;
  clearTimeout(page.timer);
  if (unasked && view.failure && page.shownTime) markStale(view.failure);
  else if (unasked && inUse()) return markStale(null), refresh();
  else showView(view, unasked);
  // A view that is dear to make is made less often.
  const pause = view.failure ? 0 : Math.min(10 * (Date.now() - began), 6000 * view.refresh_s);
  if (view.refresh_s && !report) page.timer = setTimeout(refresh, Math.max(1000 * view.refresh_s, pause));
}

history.scrollRestoration = "manual";
addEventListener("hashchange", () => {
  page.pausedUntil = 0;
  if (page.shown?.split("?")[0] !== location.hash.split("?")[0]) opened.clear();
  render();
});
for (const type of ["pointerdown", "keydown"])
  main.addEventListener(type, (event) => {
    if (event.target.closest("select")) page.pausedUntil = Date.now() + MENU_PAUSE_MS;
  });
for (const type of ["pointerdown", "pointerup", "pointercancel", "pointermove"])
  addEventListener(type, (event) => (page.pressed = event.buttons > 0));
addEventListener("scroll", () => (tip.hidden = true));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => render());
const logo = el("span.logo", el("i"), el("i"), el("i"), el("i"));
document.body.append(
  el("header", el("div", report ? el("b.brand", logo, "coretally") : el("a.brand", { href: "#/" }, logo, "coretally"), nav, stamp)),
  banner, main, tip);
render();
