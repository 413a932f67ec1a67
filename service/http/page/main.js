// Polls the server, and shows its state, totals and alerts.

import { call, readTotals, token } from "./api.js";
import { forgetFilters, refreshFilters, setUpPaging, showForecast } from "./filters.js";
import { byId, element, formatCount, formatSize, setBar, setText } from "./format.js";
import { setFreeMemory, setUpForms, showSize, suitGrant } from "./forms.js";
import { drawHistory } from "./plot.js";

const POLL_MS = 1000;
const HISTORY_LENGTH = 120;
const MOST_ALERTS = 10;
const TROUBLE_STATES = { loading: "Loading", unreachable: "Unreachable" };

const histories = { added: [], checked: [] };
let lastSample = null;
let shownAlerts = null;
let isLive = false;
let pollTimer;

function showThroughput(totals) {
  const time = performance.now();
  for (const [verb, history] of Object.entries(histories)) {
    const counter = `keys_${verb}_total`;
    // A counter that fell belongs to a restarted server.
    if (!lastSample || totals[counter] < lastSample.totals[counter]) continue;
    const keys = totals[counter] - lastSample.totals[counter];
    history.push((1000 * keys) / (time - lastSample.time));
    if (history.length > HISTORY_LENGTH) history.shift();
    setText(byId(verb), formatCount(history.at(-1)));
    drawHistory(byId(`${verb}-history`), history);
  }
  lastSample = { time, totals };
}

function showTotals(totals) {
  byId("totals").hidden = !totals;
  byId("no-totals").hidden = Boolean(totals);
  if (!totals) return setFreeMemory(Infinity);
  const { memory_used_bytes: used, memory_budget_bytes: budget, filters, connections } = totals;
  showThroughput(totals);
  setText(byId("memory"), formatSize(used));
  setText(byId("budget"), `of ${formatSize(budget)}`);
  setBar(byId("memory-bar"), used / budget, used > 0.9 * budget ? "warn" : "");
  setFreeMemory(Math.max(budget - used, 0));
  setText(byId("filter-count"), filters.toLocaleString("en"));
  setText(byId("connections"), `${connections} open connection${connections === 1 ? "" : "s"}`);
}

function alertItem({ name, filter, since, detail }) {
  const item = element("li", "", name === "NearCapacity" ? "warn" : "bad");
  const words = element("span", " ");
  if (filter) words.append(element("bdi", filter), ": ");
  words.append(element("bdi", detail), " ");
  const start = new Date(since).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  item.append(element("b", name), words, element("small", `since ${start}`));
  return item;
}

function showAlerts(alerts) {
  const items = alerts.slice(0, MOST_ALERTS).map(alertItem);
  if (alerts.length === 0) items.push(element("li", "None is firing.", "good"));
  if (alerts.length > MOST_ALERTS) {
    items.push(element("li", `And ${alerts.length - MOST_ALERTS} more.`, "quiet"));
  }
  // The list is read out whenever it is replaced.
  const text = items.map((item) => item.textContent).join("\n");
  if (text !== shownAlerts) byId("alerts").replaceChildren(...items);
  shownAlerts = text;
}

function showServer(server) {
  const reach = server.prefix && ` for names that start with "${server.prefix}"`;
  setText(byId("version"), server.version);
  setText(byId("grant"), token.get() ? `${server.role} token${reach}` : "");
  byId("sign-out").hidden = !token.get();
  byId("sign-in").hidden = true;
  suitGrant(server);
}

function askForToken() {
  setText(byId("state"), "Signed out", "pill quiet");
  setText(byId("grant"), "");
  if (token.get()) setText(byId("sign-in-result"), "The server does not know that token.");
  token.forget();
  forgetFilters();
  showAlerts([]);
  setText(byId("create-result"), "");
  byId("dashboard").hidden = byId("trouble").hidden = byId("sign-out").hidden = true;
  byId("sign-in").hidden = false;
  byId("token").focus();
}

function showTrouble(error) {
  isLive = false;
  lastSample = null;
  if (error.code === "unauthenticated") return askForToken();
  setText(byId("state"), TROUBLE_STATES[error.code] ?? "Error", "pill warn");
  const warning = byId("dashboard").hidden ? "" : " The figures below are out of date.";
  setText(byId("trouble"), `${error.message}.${warning} This page keeps trying.`);
  byId("trouble").hidden = false;
  byId("dashboard").classList.add("stale");
}

async function refresh() {
  // Each time, because tokens are reloaded and servers upgraded while the page is open.
  const server = await call("GET", "v1/server");
  showServer(server);
  const [{ alerts }, totals] = await Promise.all([
    call("GET", "v1/alerts"),
    server.prefix ? null : readTotals(),
    refreshFilters(),
  ]);
  showAlerts(alerts);
  showTotals(totals);
  setText(byId("state"), "Live", "pill good");
  byId("trouble").hidden = true;
  byId("dashboard").hidden = false;
  byId("dashboard").classList.remove("stale");
  if (isLive) return;
  isLive = true;
  showSize();
  // The plot had no width while the dashboard was hidden.
  showForecast();
}

async function poll() {
  const start = performance.now();
  try {
    if (!document.hidden || !isLive) await refresh();
  } catch (error) {
    showTrouble(error);
    if (error.code === "unauthenticated") return;
  }
  // A server that is slow to answer, as with very many filters, is asked less often.
  const pause = isLive ? Math.max(POLL_MS, 3 * (performance.now() - start)) : POLL_MS;
  clearTimeout(pollTimer);
  pollTimer = setTimeout(poll, pause);
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  token.set(byId("token").value.trim());
  byId("token").value = "";
  setText(byId("sign-in-result"), "");
  poll();
});
byId("sign-out").addEventListener("click", () => {
  token.forget();
  location.reload();
});
setUpPaging(showTrouble);
setUpForms();
poll();
