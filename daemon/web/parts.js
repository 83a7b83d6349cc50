// What the views are built from. Text only ever enters the page as text nodes and attributes.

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

// Sets the custom properties that page.css reads.
function styled(element, properties) {
  for (const [name, value] of Object.entries(properties)) element.style.setProperty(`--${name}`, value);
  return element;
}

const card = (title, ...children) => el("section", el("h2", title), children);
const note = (...text) => el("p.faint", text);
const code = (text) => el("code", text);
const joined = (parts) => parts.filter(Boolean).join(" · ");
const dotted = (parts) => parts.filter(Boolean).map((part, at) => [at > 0 && " · ", part]);
const heading = (title, ...facts) => el("div.heading", el("h1", title), facts.some(Boolean) && note(dotted(facts)));

// `tone` is "bad", "warn" or "info".
const notice = (tone, ...text) => el(`div.notice.${tone}`, { role: tone === "bad" ? "alert" : "status" }, text);

// In place of a view or a list that has nothing to show. It always names a next step.
const emptyState = (title, ...steps) => el("div.empty", el("h2", title), steps.filter(Boolean).map((step) => note(step)));

const notMeasured = (what, reason) =>
  el("p.missing", `${what}: `, el("b", "not measured"), reason && [" (", reason, ")"]);

// In place of a part of a view whose request failed.
const failedPart = (what, error) =>
  notice("warn", el("b", `${what}: this could not be loaded. `), show.sentence(error), !report && " Reload the page to try again.");

// In place of a part whose answer is empty, or failed.
const absentPart = (what, { error, reason }) => (error ? failedPart(what, error) : notMeasured(what, reason));

// One line for each reason, of items that are {label, reason}. A reason is text, or a function that
// gives elements.
const missingLines = (items) =>
  [...groupBy(items.filter(({ reason }) => reason), ({ reason }) => reason)].map(([reason, some]) =>
    notMeasured(some.map(({ label }) => label).join(", "), reason.call ? reason() : reason));

// Each is {label, value, format, lack, detail, reason}. Those without a value are named below.
function tiles(...given) {
  const items = given.filter(Boolean);
  const known = items.filter(({ value }) => measured(value));
  return el("div",
    el(known.length < 4 ? "div.tiles.few" : "div.tiles", known.map(({ label, value, format, lack, detail }) =>
      el("section", el("div.label", label), el("div.figure", format(value)),
        lack && el("small.warn", `Only in part: ${lack}`), detail && el("small", detail)))),
    missingLines(items.filter((item) => !known.includes(item))));
}

// A share from 0 to 1, as a length.
const meter = (share, colour = "accent") =>
  styled(el("span.meter", el("i")), { share: Math.max(0, Math.min(share, 1)), ink: `var(--${colour})` });

const swatch = (colour) => styled(el("i.swatch"), { ink: `var(--${colour})` });

// Pairs of a name and a value; those without a value are left out.
const factList = (pairs) =>
  el("dl.facts", pairs.filter((pair) => pair?.[1]).map(([name, value]) => el("div", el("dt", name), el("dd", value))));

const field = (label, control) => el("label", el("span", label), control);

// `options` are [value, text] pairs.
const menu = (label, options, chosen, choose) =>
  field(label, el("select", { id: label, onchange: (event) => choose(event.target.value) },
    options.map(([value, text]) => el("option", { value, selected: value === chosen }, text))));

// Colours an element by a level from 0 to 1.
function heat(element, level) {
  element.classList.add("heat");
  return styled(element, { level: Math.min(level || 0, 1) });
}

// The tables and folds that were opened, so that they stay open when the view is refreshed.
const opened = new Set();

function fold(title, open, ...children) {
  const ontoggle = ({ target }) => (target.open ? opened.add(title) : opened.delete(title));
  return el("details", { open: open || opened.has(title), ontoggle }, el("summary", title), children);
}

const tip = el("div.tip", { hidden: true, role: "tooltip" });

// Shows `describe()` beside the pointer while that is over the element.
function withTip(element, describe) {
  element.onpointerenter = element.onpointermove = ({ clientX, clientY }) => {
    tip.replaceChildren(...describe().filter(Boolean).map((line, at) => el(at ? "div" : "b", line)));
    tip.hidden = false;
    const { clientWidth } = document.documentElement;
    const below = clientY + 18 + tip.offsetHeight < innerHeight;
    styled(tip, {
      x: `${Math.max(4, Math.min(clientX + 12, clientWidth - tip.offsetWidth - 4))}px`,
      y: `${below ? clientY + 18 : clientY - tip.offsetHeight - 10}px`,
    });
  };
  // A finger leaves as soon as it has tapped.
  element.onpointerleave = (event) => (tip.hidden = event.pointerType !== "touch");
  return element;
}
