// What the views are built from. Text only ever enters the page as text nodes and attributes.
"use strict";

// el("p.faint", {title: "..."}, "text", child, [children]); null and false are left out.
function el(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  if (children[0]?.constructor === Object) Object.assign(element, children.shift());
  for (const child of children.flat(Infinity))
    if (measured(child) && child !== false && child !== "") element.append(child);
  return element;
}

const card = (title, ...children) => el("section", el("h2", title), children);
const note = (...text) => el("p.faint", text);
const joined = (parts) => parts.filter(Boolean).join(" · ");
const heading = (title, ...facts) =>
  el("div", el("h1", title), note(facts.filter(Boolean).map((fact, at) => [at > 0 && " · ", fact])));

const notMeasured = (what, reason) =>
  el("p.missing", `${what}: `, el("b", "not measured"), reason && ` (${reason})`);

// Each is {label, value, format, lack, detail, reason}.
const tiles = (...items) =>
  el("div.tiles", items.filter(Boolean).map(({ label, value, format, lack, detail, reason }) =>
    el("section", el("div.faint", label),
      measured(value) ? el("div.figure", format(value)) : el("div.missing", "not measured"),
      measured(value) && lack && el("div.warn", `Only in part: ${lack}`),
      el("small", measured(value) ? detail : reason))));

// The long tables that were opened, so that they stay open when the view is refreshed.
const openTables = new Set();

// A column is {title, value(row), format, total, wide, reason}; one with a format holds figures, and
// `total` is their key for lacks(). A column that is empty throughout is left out, and named below
// the table if it has a reason.
function table(columns, rows, limit = Infinity) {
  const filled = columns.filter((column) => rows.some((row) => measured(column.value(row))));
  const style = (column) => (column.format ? ".number" : column.wide ? ".wide" : "");
  function cell(column, row) {
    const value = column.value(row);
    if (!measured(value))
      return el(`td.missing${style(column)}`, column.format ? { title: "not measured" } : {}, "–");
    const whole = typeof value === "string" && value.length > 30 ? { title: value } : {};
    const lack = column.total && lacks(row, column.total);
    return el(`td${style(column)}`, whole, column.format ? column.format(value) : value,
      lack && el("small.warn", ` (${lack})`));
  }
  const lines = (some) => some.map((row) => el("tr", filled.map((column) => cell(column, row))));
  const key = columns.map((column) => column.title).join();
  if (openTables.has(key)) limit = Infinity;
  const body = el("tbody", lines(rows.slice(0, limit)));
  const more = rows.length > limit && el("button", `Show all ${show.whole(rows.length)}`);
  if (more)
    more.onclick = () => {
      for (const line of lines(rows.slice(limit))) body.append(line);
      openTables.add(key);
      more.remove();
    };
  const absent = groupBy(
    columns.filter((column) => column.reason && rows.length && !filled.includes(column)),
    (column) => column.reason);
  return [
    el("div.scroll", el("table",
      el("thead", el("tr", filled.map((column) => el(`th${style(column)}`, column.title)))), body)),
    more,
    [...absent].map(([reason, some]) => notMeasured(some.map((c) => c.title).join(", "), reason)),
  ];
}

// `options` are [value, text] pairs.
const menu = (label, options, chosen, choose) =>
  el("label", label, el("select", { id: label, onchange: (event) => choose(event.target.value) },
    options.map(([value, text]) => el("option", { value, selected: value === chosen }, text))));

// Colours an element by a level from 0 to 1.
function heat(element, level) {
  element.classList.add("heat");
  element.classList.toggle("high", level > 0.62);
  element.style.setProperty("--level", Math.min(level || 0, 1));
  return element;
}

const cpuLabel = (place) =>
  measured(place.core) ? `Core L#${place.core} - P#${place.cpu}` : `P#${place.cpu}`;

// CPUs by package and NUMA node, with a column for each core. `measure` is {value(cpu), format,
// most}, and `describe(cpu)` the line that shows while one is pointed at.
function cpuMap(cpus, measure, describe, dimmed = () => false) {
  const most = measure.most ?? greatest(cpus.map(measure.value));
  const roomy = cpus.length <= 24;
  const detail = el("p.detail", "Each column is a core. Point at a CPU for its figures.");
  function cell(cpu) {
    const value = measure.value(cpu);
    const text = measured(value) ? measure.format(value) : "not measured";
    const box = el(dimmed(cpu) ? "div.cpu.dim" : "div.cpu",
      roomy ? [`CPU ${cpu.cpu}`, el("b", measured(value) ? text : "–")] : cpu.cpu);
    box.onpointerenter = () => (detail.textContent = joined([cpuLabel(cpu), text, describe(cpu)]));
    box.setAttribute("aria-label", `CPU ${cpu.cpu}: ${text}`);
    if (measured(value)) return heat(box, value / most);
    box.classList.add("missing");
    return box;
  }
  const sorted = [...cpus].sort((a, b) =>
    a.package - b.package || a.numa - b.numa || a.core - b.core || a.cpu - b.cpu);
  const groups = groupBy(sorted, (cpu) =>
    joined([measured(cpu.package) && `Package ${cpu.package}`, measured(cpu.numa) && `NUMA ${cpu.numa}`]));
  return {
    legend: el("span.legend", "0", el("i"), measure.format(most)),
    map: [
      el(roomy ? "div.map.roomy" : "div.map", [...groups].map(([title, members]) =>
        el("div", el("h3", title), el("div.cores",
          [...groupBy(members, (cpu) => cpu.core ?? `P${cpu.cpu}`).values()]
            .map((core) => el("div.core", core.map(cell))))))),
      detail,
    ],
  };
}
