// The browser of the failures. Whatever a store holds gets into the page as a text node, and in no other way.
"use strict";

const AT_ONCE = 25;
const MOST_CHOICES = 200;
const MOST_CAUSES_IN_A_COMMAND = 10;
const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// Reading

async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

// The keys and values of a JSON text, which may be cut off. Numbers keep their digits.
function wordsOf(json) {
  const tokens = json.match(/"(?:[^"\\]|\\.)*"?|[^\s"{}[\],:]+/g) ?? [];
  return tokens.filter((token) => token !== "null").map((token) => (token[0] === '"' ? (parsed(token) ?? token) : token));
}

function failureOf([causeId, time, isWhole, cause, place, id, name, error, payload, headers]) {
  // The places where recovery_search looks. No search has a line break, so none runs from one into the next.
  const searched = [id, error, payload, ...(payload.includes("\\") ? wordsOf(payload) : []), ...wordsOf(headers)];
  const text = searched.join("\n").toLowerCase();
  return { causeId, causeKey: causeId || cause, time, isWhole, cause, place, id, name, error, payload, headers, text };
}

// Selecting

function readFilters() {
  const [search, cause, place, from, to] = ["search", "cause", "place", "from", "to"].map((id) => byId(id).value);
  return { search: search.trim(), cause, place, from, to };
}

function select(failures, { search, cause, place, from, to }) {
  const wanted = search.toLowerCase();
  return failures.filter(
    (one) =>
      (!cause || one.causeKey === cause) &&
      (!place || one.place === place) &&
      (!from || one.time >= from) &&
      (!to || (one.time && one.time.slice(0, to.length) <= to)) &&
      one.text.includes(wanted),
  );
}

// The command

function variable(name, value) {
  if (/^[\w.,@:/+-]+$/.test(value)) return ` -e ${name}=${value}`;
  // Ansible evaluates Jinja in what is typed on its command line.
  const json = JSON.stringify({ [name]: /\{[{%#]|^#jinja2/.test(value) ? { __ansible_unsafe: value } : value });
  return ` -e '${json.replaceAll("'", "'\\''")}'`;
}

// Some search the JSON of the headers and some their values. An id that is a number may be a row's, which none searches.
function dependsOnTheStore(wanted, failures, taken) {
  const isOnlyInANumber = (one) => /^\d+$/.test(one.id) && !one.text.includes(wanted, one.id.length);
  const isInTheJson = (one) => one.headers.toLowerCase().includes(wanted);
  return /["\\]/.test(wanted) || failures.some((one) => (taken.has(one) ? isOnlyInANumber(one) : isInTheJson(one)));
}

// A command selects by cause and by text. `exact` is true only where the page can see that it takes these and no others.
function commandFor(report, filters, shown) {
  if (!shown.length) return { says: "" };
  if (!Object.values(filters).some(Boolean)) return { says: "Search, or choose a cause, for a command that replays them." };
  const ids = [...new Set(shown.map((one) => one.causeId))];
  if (!report.command || !ids.every((id) => report.causes[id]?.replayable)) {
    return { says: "No command replays just these, because one of their causes has none." };
  }
  if (ids.length > MOST_CAUSES_IN_A_COMMAND) return { says: "Choose one of their causes for a command." };
  if (filters.search && report.searched) {
    return { says: "No command replays just these, because this report is itself the result of a search." };
  }
  const ofCauses = report.failures.filter((one) => ids.includes(one.causeId));
  const taken = new Set(select(ofCauses, { search: filters.search }));
  if (taken.size > shown.length) {
    const others = taken.size - shown.length;
    return { says: `No command replays just these. It cannot select by queue or time, and would take ${others} more.` };
  }

  const causes = ids.map((id) => report.causes[id]);
  const missing = causes.reduce((sum, cause) => sum + cause.left, 0) - ofCauses.length;
  const cut = ofCauses.filter((one) => !one.isWhole && !taken.has(one)).length;
  const doubts = [
    missing > 0 && `${missing} more with the same cause are not on this page, and it takes ${filters.search ? "those that have the text" : "them too"}.`,
    cut > 0 && `${cut} more are shown only in part, and it takes those that have the text in the rest.`,
    dependsOnTheStore(filters.search.toLowerCase(), ofCauses, taken) && "Stores differ in where they find such a text.",
  ].filter(Boolean);
  const cautions = [...new Set(causes.map((cause) => cause.caution).filter(Boolean))];
  const says = doubts.length
    ? ["This page cannot show exactly what the command selects.", ...doubts]
    : ["The command selects exactly these, as of this report."];
  return {
    says: [...says, ...cautions.map((text) => `${text}, run it.`), "Add --check for a dry run."].join(" "),
    exact: !doubts.length,
    line: report.command + variable("recovery_cause", ids.join(",")) + (filters.search && variable("recovery_search", filters.search)),
  };
}

async function copyCommand() {
  getSelection().selectAllChildren(byId("command"));
  try {
    await navigator.clipboard.writeText(byId("command").textContent);
    byId("copy").textContent = "Copied";
  } catch {
    // A page that is served without TLS has no navigator.clipboard.
    byId("copy").textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
  }
}

// Showing

// Only white space is added, so that numbers keep their digits.
function indented(text) {
  if (parsed(text) === undefined) return text;
  let depth = 0;
  const newLine = () => "\n" + "  ".repeat(Math.min(depth, 12));
  return text.replace(/"(?:[^"\\]|\\.)*"|\{\}|\[\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return depth++, token + newLine();
    if (token === "}" || token === "]") return depth--, newLine() + token;
    return token === "," ? token + newLine() : token === ":" ? ": " : token.trim();
  });
}

function marked(text, search) {
  if (!search) return [text];
  const pattern = new RegExp(`(${search.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i");
  return text.split(pattern).map((part, at) => (at % 2 ? element("mark", "", part) : part));
}

function contentOf(failure, search) {
  const more = element("div", "more");
  const parts = { Error: failure.error, Payload: indented(failure.payload), Headers: indented(failure.headers) };
  for (const [title, text] of Object.entries(parts)) {
    if (!text || (title === "Headers" && text === "{}")) continue;
    more.append(element("h3", "", title), element("pre", "sample", ...marked(text, search)));
  }
  if (!failure.isWhole) more.append(element("p", "soft", "A part of this one is cut off or masked."));
  return more;
}

function rowOf(failure, search) {
  const summary = element(
    "summary",
    "",
    element("span", "soft", failure.time.slice(0, 19).replace("T", " ") || "no time"),
    element("span", "", element("b", "", failure.name), " ", ...marked(failure.id, search)),
    element("span", "", ...(failure.causeId ? [element("code", "", failure.causeId), " "] : []), failure.cause),
    element("span", "soft", failure.place),
  );
  const row = element("details", "failure", summary);
  row.addEventListener("toggle", () => row.append(contentOf(failure, search)), { once: true });
  return row;
}

function offer(menu, failures, keyOf, labelOf) {
  const choices = new Map();
  for (const failure of failures) {
    if (!choices.has(keyOf(failure))) choices.set(keyOf(failure), { label: labelOf(failure), count: 0 });
    choices.get(keyOf(failure)).count++;
  }
  const largest = [...choices].sort((a, b) => b[1].count - a[1].count).slice(0, MOST_CHOICES);
  menu.append(...largest.map(([key, { label, count }]) => new Option(`${count} \u00d7 ${label.slice(0, 140)}`, key)));
}

function moveFocus(event) {
  const step = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  let next = null;
  if (event.key === "/" && !event.target.matches("input, select")) next = byId("search");
  else if (event.key === "ArrowDown" && event.target === byId("search")) next = byId("list").querySelector("summary");
  else if (step && event.target.matches(".failure > summary")) next = event.target.parentNode[step]?.firstChild;
  if (!next || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  next.focus();
}

async function start() {
  const report = await unpack(byId("packed").textContent);
  report.failures = report.failures.map(failureOf);
  const list = byId("list");
  let filters, shown;

  function showMore() {
    const rows = shown.slice(list.children.length, list.children.length + AT_ONCE).map((one) => rowOf(one, filters.search));
    list.append(...rows);
    const left = shown.length - list.children.length;
    Object.assign(byId("more"), { hidden: !left, textContent: `Show ${Math.min(left, AT_ONCE)} more of ${left}` });
    return rows[0];
  }

  function update() {
    filters = readFilters();
    shown = select(report.failures, filters);
    const { says, line, exact } = commandFor(report, filters, shown);
    const unsearched = filters.search && !line && report.failures.some((one) => !one.isWhole);
    byId("count").textContent = `${shown.length} of ${report.failures.length}.`;
    byId("verdict").textContent = says + (unsearched ? " Some texts are cut, and what is cut off was not searched." : "");
    byId("verdict").className = line && !exact ? "unknown" : "";
    byId("paste").hidden = !line;
    byId("command").textContent = line ?? "";
    byId("copy").textContent = "Copy";
    list.replaceChildren();
    showMore();
  }

  offer(byId("cause"), report.failures, (one) => one.causeKey, (one) => `${one.causeId} ${one.cause}`);
  offer(byId("place"), report.failures, (one) => one.place, (one) => one.place);
  byId("controls").addEventListener("input", update);
  byId("more").addEventListener("click", () => showMore().firstChild.focus());
  byId("copy").addEventListener("click", copyCommand);
  document.addEventListener("keydown", moveFocus);
  update();
  byId("controls").hidden = false;
}

const started = start();
