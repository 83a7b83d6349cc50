// An address is #/VIEW/NAME?PARAMETERS, and holds all that the view shows.

// A % that starts no escape was typed by hand, and means itself.
const unescaped = (text) => new URLSearchParams(`name=${text.replace(/[+&]/g, escaped)}`).get("name");

function here() {
  const [, view, name, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)/s);
  return { view, name: unescaped(name), query: Object.fromEntries(new URLSearchParams(query)) };
}

const address = (view, name, query) => withQuery(`#/${view}${name ? `/${escaped(name)}` : ""}`, query);

function changed(changes) {
  const { view, name, query } = here();
  return address(view, name, { ...query, ...changes });
}

const goTo = (changes) => (location.hash = changed(changes));

const link = (text, ...where) => (report ? text : el("a", { href: address(...where) }, text));
const appLink = (app, query) => (measured(app) ? link(app, "apps", app, query) : null);

const pick = (query, ...names) => Object.fromEntries(names.map((name) => [name, query[name]]));

const SECONDS_IN = { s: 1, m: 60, h: 3600, d: 86400, w: 604800 };

const utc = (time) => new Date(time).toJSON()?.replace(".000", "");

// A time as it was typed, in UTC, so that it means the same in any zone and on any later day. One
// without a zone is local, like those shown. Other text stays as it is, for the daemon to judge.
function absoluteTime(typed) {
  const text = typed.trim().replace(/^now$/i, "0s");
  const [, amount, unit] = text.match(/^([\d.]+) *(s|m|h|d|w)(?:ec|econd|in|inute|r|our|ay|eek|(?<!m)|$)s?(?: ago)?$/i) ?? [];
  if (unit && !/\d *ms$/i.test(text))
    return utc(1000 * Math.floor(Date.now() / 1000 - amount * SECONDS_IN[unit.toLowerCase()])) ?? text;
  const parts = text.match(/^(\d{4})(?:[-/](\d\d?)[-/](\d\d?)|(\d\d)(\d\d))(?:[ T]+(\d\d?):(\d\d?)(?::(\d\d?(?:\.\d+)?))?)?$/i);
  if (!parts) return text;
  const [year, month, day] = parts.slice(1, 6).filter(Boolean).map(Number);
  const [hour, minute, second] = parts.slice(6).map((part) => Number(part ?? 0));
  const time = new Date(year, month - 1, day, hour, minute, 0, 1000 * second);
  return time.getMonth() === month - 1 && time.getDate() === day && minute < 60 ? utc(time) : text;
}

// Such a time, as one would type it here.
const localTime = (text) =>
  /^\d{4}-.*Z$/.test(text) && utc(text) ? show.time(text).replace(/:00$/, "").replace(/ 00:00$/, "") : text ?? "";

const isTime = (name) => /(since|until)$/.test(name);

// Rewrites the times of an address that was typed by hand.
function pinTimes() {
  const times = Object.entries(here().query).filter(([name, text]) => isTime(name) && absoluteTime(text) !== text);
  if (times.length)
    history.replaceState(history.state, "", changed(Object.fromEntries(times.map(([name, text]) => [name, absoluteTime(text)]))));
}
