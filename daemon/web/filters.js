// The forms above lists, and the links below them. All that they choose goes into the address.

const textField = (label, name, query, placeholder = "") =>
  field(label, el("input", {
    name, placeholder, autocomplete: "off", spellcheck: false,
    defaultValue: isTime(name) ? localTime(query[name]) : query[name] ?? "",
  }));

function searchField(query, placeholder) {
  const label = textField("Search", "search", query, placeholder);
  label.className = "search";
  return label;
}

function formValues(form) {
  // A time that was left alone is kept as it is: in autumn, its local form may mean two.
  const inputs = [...form.querySelectorAll("input[name]")].filter((input) => input.value !== input.defaultValue);
  return Object.fromEntries(inputs.map(({ name, value }) => [name, isTime(name) ? absoluteTime(value) : value.trim()]));
}

// Like goTo(), from the first page, and with what was typed into the view's form.
const refine = (changes) => goTo({ ...formValues(main), after: null, previous_since: null, ...changes });

function queryForm(...children) {
  function onsubmit(event) {
    event.preventDefault();
    refine();
  }
  return el("form", { onsubmit }, children);
}

function periods() {
  const now = new Date();
  const month = (back) => utc(new Date(now.getFullYear(), now.getMonth() - back));
  const days = (back) => utc(new Date(now.getFullYear(), now.getMonth(), now.getDate() - back));
  return new Map([
    ["Any time", {}], ["Today", { since: days(0) }], ["Last 7 days", { since: days(7) }], ["Last 30 days", { since: days(30) }],
    ["This month", { since: month(0) }], ["Last month", { since: month(1), until: month(0) }],
    ["This year", { since: month(now.getMonth()) }],
    ["Last year", { since: month(now.getMonth() + 12), until: month(now.getMonth()) }],
  ]);
}

function periodFields(query, { bounded } = {}) {
  const known = periods();
  if (bounded) known.delete("Any time");
  const names = [...known.keys()];
  const chosen = names.find((name) => ["since", "until"].every((end) => known.get(name)[end] === (query[end] || undefined)));
  const options = (chosen ? names : ["Other", ...names]).map((name) => [name, name]);
  return [
    menu("Period", options, chosen, (name) => refine({ since: null, until: null, ...known.get(name) })),
    textField("Since", "since", query, "2027-01-02, 2h"), textField("Until", "until", query, "now"),
  ];
}

const pinnedLink = () => !here().query.until &&
  el("a", { href: changed({ until: utc(Date.now()) }), title: "An address that leaves out what comes after now" }, "Link to these rows");

// `answer` is that of a list which was asked to count, and `rows` its rows.
function pager(answer, rows, noun, [back, onward] = ["Previous", "Next"]) {
  const step = (text, after) => (measured(after) ? el("a.button", { href: changed({ after }) }, text) : el("span.button", text));
  const paged = answer.total > rows.length;
  const count = show.several(answer.total, noun);
  return el("div.pager",
    el("span.faint", paged && rows.length ? `${show.whole(answer.offset + 1)} to ${show.whole(answer.offset + rows.length)} of ${count}` : count),
    pinnedLink(),
    paged && el("span.steps", step(back, answer.previous), step(onward, answer.next)));
}

const clearLink = () => link("Clear the search and filters", here().view, here().name);
