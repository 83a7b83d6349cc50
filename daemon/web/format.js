// Figures as text, as lib/text/figures.c writes them. Each function takes a measured number.
"use strict";

const measured = (value) => value !== null && value !== undefined;

const KWH_J = 3.6e6;

const show = {
  plain: (value) => String(value),
  fixed: (value) => value.toFixed(2),
  whole: (value) => Math.round(value).toLocaleString("en"),
  number: (value) => show.scaled(value),
  percent: (share) => `${(100 * share).toFixed(share === 0 || share >= 0.9995 ? 0 : 1)}%`,
  roundPercent: (share) => `${+(100 * share).toFixed(Math.abs(share) < 0.01 ? 1 : 0)}%`,
  change: (percent) => `${percent > 0 ? "+" : ""}${+percent.toFixed(1)}%`,
  watts: (value) => show.unit(value, "W"),
  // Energies that are compared, as in a column, all take the unit of the greatest.
  energy: (joules, most = joules) => (most < KWH_J / 100 ? show.unit(joules, "J")
    : `${joules > 0 && joules < KWH_J / 1e4 ? "<0.0001" : show.amount(joules / KWH_J)} kWh`),
  amount: (value) => (value < 999.5 ? show.number(value) : show.whole(value)),
  hours: (hours) => (hours > 0 && hours < 0.01 ? "<0.01" : show.amount(hours)),
  coreTime: (seconds) => (seconds < 3600 ? show.duration(seconds) : `${show.hours(seconds / 3600)} core-hour${seconds < 3618 ? "" : "s"}`),
  gigahertz: (value) => `${value.toFixed(2)} GHz`,
  bytes: (value) => show.scaled(value, "B", ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"], 1024),
  unit: (value, unit) => (value && Math.abs(value) < 0.9995 ? `${+(1000 * value).toPrecision(3)} m${unit}` : show.scaled(value, unit)),

  scaled(value, unit = "", prefixes = ["", "k", "M", "G", "T", "P", "E"], base = 1000) {
    let power = 0;
    for (; Math.abs(value) >= 999.5 && power < prefixes.length - 1; power++) value /= base;
    return `${+value.toPrecision(3)} ${prefixes[power]}${unit}`.trim();
  },

  duration(seconds) {
    if (seconds < 59.95) return show.unit(seconds, "s");
    const whole = Math.round(seconds);
    const [large, small, step, per] =
      whole < 3600 ? ["m", "s", 1, 60] : whole < 86370 ? ["h", "m", 60, 60] : ["d", "h", 3600, 24];
    const count = Math.round(whole / step);
    return `${Math.floor(count / per)}${large} ${String(count % per).padStart(2, "0")}${small}`;
  },

  // In the browser's zone. Sweden writes dates as ISO 8601 does.
  time: (text) => new Date(text).toLocaleString("sv"),
  minute: (text) => show.time(text).slice(0, -3),
  clock: (text) => show.time(text).slice(-8),

  tags: (tags) => Object.entries(tags ?? {}).map((pair) => pair.join("=")).join(", "),
  several: (count, noun) => `${show.whole(count)} ${noun}${count === 1 ? "" : "s"}`,
  sentence: (text) => text[0].toUpperCase() + text.slice(1) + (/[.!?]$/.test(text) ? "" : "."),
};

// The answer of /v1/labels.
const labels = new Map();
const labelOf = (name) => labels.get(name.toLowerCase())?.label ?? name;

function showMetric(name, value) {
  const unit = labels.get(name.toLowerCase())?.unit;
  if (!unit) return show.number(value);
  return unit === "%" ? show.percent(value) : `${show.amount(value)} ${unit}`;
}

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

// Why a total is only a part, in the daemon's words; nothing where it is whole.
const lacks = (totals, key) => totals.words?.partial[key];
