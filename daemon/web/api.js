// Requests to the daemon. Their addresses are relative, so the page works under a proxy's prefix.

// Longer than the daemon lets any query take.
const REQUEST_LIMIT_MS = 75000;

// In a job's report, the answers that were saved with it.
const report = JSON.parse(document.getElementById("report")?.textContent ?? "null");

// What the answers for the view in the making said that they lack.
const warnings = new Set();

const escaped = encodeURIComponent;

function withQuery(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => measured(value) && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}`.replaceAll("%3A", ":") : path;
}

// `path` is text, or [list, name, part] for a route of one job or application.
function routeAddress(path, parameters) {
  if (!Array.isArray(path)) return withQuery(`v1/${path}`, parameters);
  const [list, name, part] = path;
  const literal = /^\.\.?$/.test(name) ? name : null;
  return withQuery(`v1/${list}/${literal ? "-" : escaped(name)}${part ? `/${part}` : ""}`, { ...parameters, literal });
}

async function request(path, parameters) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(routeAddress(path, parameters), { headers, signal: AbortSignal.timeout(REQUEST_LIMIT_MS) })
    .catch(() => {
      throw new Error("The daemon is not answering.");
    });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw Object.assign(new Error(body.error ?? `The daemon is not answering: HTTP status ${response.status}.`), { status: response.status });
}

async function get(path, parameters) {
  const body = await (await request(path, { ...parameters, words: 1 })).json().catch(() => {
    throw new Error("The answer is not the daemon's. If a proxy asks you to log in again, reload the page.");
  });
  if (body.warning) warnings.add(body.warning);
  return body;
}

// For a part that the view can do without: a failure becomes {error, status}.
const tryGet = (path, parameters) =>
  get(path, parameters).catch(({ message, status }) => ({ error: message, status }));

// For a list or report, whose form stays in view when the daemon refuses what was typed into it.
const getTyped = (path, parameters, statuses = []) =>
  get(path, parameters).catch((error) => ([400, 422, ...statuses].includes(error.status) ? { error: error.message } : Promise.reject(error)));

// Saves a route's answer as a file. A plain link would not carry the token.
function downloadButton(text, path, parameters, name) {
  async function onclick({ target }) {
    try {
      const href = URL.createObjectURL(await (await request(path, parameters)).blob());
      el("a", { href, download: name }).click();
      URL.revokeObjectURL(href);
    } catch (error) {
      target.after(el("span.warn", error.message));
    }
  }
  return el("button.quiet", { type: "button", onclick }, text);
}
