// Figures as text. Each function takes a measured number; callers deal with null.
"use strict";

const measured = (value) => value !== null && value !== undefined;

const show = {
  plain: (value) => String(value),
  fixed: (value) => value.toFixed(2),
  whole: (value) => Math.round(value).toLocaleString("en"),
  number: (value) => (Math.abs(value) >= 1000 ? show.scaled(value) : String(+value.toPrecision(3))),
  percent: (share) => `${+(100 * share).toFixed(1)}%`,
  change: (percent) => `${percent > 0 ? "+" : ""}${+percent.toFixed(1)}%`,
  watts: (value) => show.scaled(value, "W"),
  joules: (value) => show.scaled(value, "J"),
  gigahertz: (value) => `${value.toFixed(2)} GHz`,

  scaled(value, unit = "", prefixes = ["", "k", "M", "G", "T", "P", "E"], base = 1000) {
    let power = 0;
    for (; Math.abs(value) >= 999.5 && power < prefixes.length - 1; power++) value /= base;
    return `${+value.toPrecision(3)} ${prefixes[power]}${unit}`.trim();
  },

  bytes: (value) => show.scaled(value, "B", ["", "Ki", "Mi", "Gi", "Ti", "Pi"], 1024),

  duration(seconds) {
    if (seconds > 0 && seconds < 0.9995) return `${+(1000 * seconds).toPrecision(3)} ms`;
    if (seconds < 99.95) return `${+seconds.toPrecision(3)} s`;
    const [large, small, step, per] =
      seconds < 3599.5 ? ["m", "s", 1, 60] : seconds < 172770 ? ["h", "m", 60, 60] : ["d", "h", 3600, 24];
    const count = Math.round(seconds / step);
    const rest = count % per ? ` ${String(count % per).padStart(2, "0")}${small}` : "";
    return `${Math.floor(count / per)}${large}${rest}`;
  },

  // In the browser's zone. Sweden writes dates as ISO 8601 does.
  time: (text) => new Date(text).toLocaleString("sv"),

  tags: (tags) => Object.entries(tags ?? {}).map((pair) => pair.join("=")).join(", "),
  several: (count, noun) => `${show.whole(count)} ${noun}${count === 1 ? "" : "s"}`,
};

// The sum of those that were measured, or null.
const total = (values) => values.filter(measured).reduce((sum, value) => sum + value, null);

const quotient = (dividend, divisor) => (measured(dividend) && divisor ? dividend / divisor : null);

const greatest = (values) => values.reduce((most, value) => Math.max(most, value ?? 0), 0);

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

const DOMAINS = { package: "Package", dram: "DRAM", gpu: "GPU", node: "Node" };

const partsOf = (figures) => total([figures?.package, figures?.dram, figures?.gpu]);
const byNodeMeter = (figures) => measured(figures?.node) && figures.node >= partsOf(figures);

// The node's meter includes the other domains. Runs and applications have totals of their own.
const allDomains = (figures) => (byNodeMeter(figures) ? figures.node : partsOf(figures));
const energyOf = (row) => ("energy_total_j" in row ? row.energy_total_j : allDomains(row.energy_j));

function domainsOf({ energy_j: figures, energy_total_j: whole }) {
  if (Math.abs(whole - allDomains(figures)) > 1e-9 * whole) return "by the widest meters of each part";
  return byNodeMeter(figures) ? "whole node"
    : ["package", "dram", "gpu"].filter((domain) => measured(figures?.[domain])).join(" + ");
}

const coveredNodes = (run) =>
  run.nodes > (run.merged_nodes ?? 1) && `${run.merged_nodes ?? 1} of ${run.nodes} nodes`;

// Why a total of a run, an application or a row of waste is only a part; "" where it is whole.
const lacks = (totals, key) => [
  (totals.covered?.[key] ?? 1) < 0.99 && `${show.percent(totals.covered[key])} of the time`,
  coveredNodes(totals),
  totals.runs_lacking_nodes > 0 && `nodes missing in ${show.several(totals.runs_lacking_nodes, "run")}`,
  totals.limits && "over a limit",
  key === "peak_memory_bytes" && totals.reason?.includes("peak memory is a lower bound") && "a lower bound",
  totals.runs_over_limits > 0 && `${show.several(totals.runs_over_limits, "run")} over a limit`,
].filter(Boolean).join(", ");
