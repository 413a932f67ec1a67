// One page of the list of filters, and the outlook of the chosen one.

import { call, filterPath } from "./api.js";
import {
  byId, formatCount, formatDuration, formatKeys, formatRate, formatSize, setBar, setText,
} from "./format.js";
import { drawForecast } from "./plot.js";

const PAGE_SIZE = 20;
const NEARLY_FULL = 0.9;
const OUTLOOKS = {
  grow: (keys, rate) => `It grows as it fills, and reaches ${rate} at ${keys}.`,
  reject: (keys, rate) => `It reaches ${rate} at ${keys}, and takes no new ones after that.`,
  degrade: (keys, rate) => `It takes keys past its capacity: ${rate} at ${keys}, and rising.`,
  expire: (keys, rate) => `In an even flow at capacity, it peaks at ${rate} and ${keys}.`,
};

// Where each page up to the shown one starts: at the name `from` if that exists, then `after` it.
let starts = [{ after: "" }];
let nextStart = null;
let shown = new Map();
let rows = new Map();
let chosen = null;
// To be chosen when the next list arrives.
let wanted = null;
let listRequests = 0;
let forecastRequests = 0;

export const chosenName = () => chosen;

function traitsOf(info) {
  return [
    info.window ? `${formatDuration(info.window)} window` : info.kind,
    info.when_full,
    formatSize(info.memory_bytes),
  ].join(" · ");
}

function fillGauge(gauge, value, limit, share, className) {
  setText(gauge.querySelector("b"), value, className);
  setText(gauge.querySelector("small"), limit);
  setBar(gauge.querySelector(".bar"), share, className);
}

function fillRow(row, info) {
  const [traits, fill, rate, damage] =
    [".traits", ".fill", ".rate", ".damage"].map((part) => row.querySelector(part));
  const isDamaged = "error" in info;
  traits.hidden = fill.hidden = rate.hidden = isDamaged;
  damage.hidden = !isDamaged;
  if (isDamaged) return setText(damage, `Damaged: ${info.error}`);

  setText(traits, traitsOf(info));
  const share = info.items / info.current_capacity;
  // A window also holds keys that are about to expire, so it may pass its capacity at no harm.
  const isTight = share >= NEARLY_FULL && info.when_full !== "grow" && !info.window;
  fillGauge(fill, formatCount(info.items), `of ${formatKeys(info.current_capacity)}`, share,
    isTight ? "warn" : "");
  fillGauge(rate, formatRate(info.estimated_fpr), `target ${formatRate(info.fpr)}`,
    info.estimated_fpr / info.fpr, info.estimated_fpr > info.fpr ? "bad" : "");
}

function makeRow(name) {
  const row = byId("filter-row").content.firstElementChild.cloneNode(true);
  const button = row.querySelector(".name");
  button.textContent = name;
  button.addEventListener("click", () => {
    choose(name);
    showForecast();
    byId("detail").scrollIntoView({ block: "nearest" });
  });
  return row;
}

// Rows that stay are not moved, because moving one takes the keyboard's focus from it.
function showRows() {
  const list = byId("filters");
  for (const [name, row] of rows) if (!shown.has(name)) row.remove();
  rows = new Map([...shown.keys()].map((name) => [name, rows.get(name) ?? makeRow(name)]));
  [...rows].forEach(([name, row], index) => {
    fillRow(row, shown.get(name));
    if (list.children[index] !== row) list.insertBefore(row, list.children[index] ?? null);
  });
}

function choose(name) {
  if (name !== chosen) {
    byId("plot").replaceChildren();
    setText(byId("outlook"), "");
    setText(byId("try-result"), "");
  }
  chosen = name;
  for (const [each, row] of rows) row.querySelector(".name").ariaCurrent = String(each === name);
  byId("detail").hidden = name === null;
  setText(byId("detail-name"), name ?? "");
}

export async function showForecast() {
  const request = ++forecastRequests;
  const info = shown.get(chosen);
  if (!info) return;
  try {
    const { points, then } = await call("GET", filterPath(info.name, "forecast"));
    if (request !== forecastRequests) return;
    drawForecast(byId("plot"), info, points);
    const { items, fpr } = points.at(-1);
    const outlook = OUTLOOKS[then](formatKeys(items), formatRate(fpr));
    setText(byId("outlook"), `The rate is about ${formatRate(info.estimated_fpr)}. ${outlook}`, "");
  } catch (error) {
    if (request !== forecastRequests) return;
    byId("plot").replaceChildren();
    setText(byId("outlook"), error.message, "bad");
  }
}

async function readPage({ after, from }) {
  const page = await call("GET", `v1/filters?${new URLSearchParams({ limit: PAGE_SIZE, after })}`);
  if (from) {
    try {
      page.filters.unshift(await call("GET", filterPath(after)));
    } catch (error) {
      if (error.code === "damaged") page.filters.unshift({ name: after, error: error.message });
    }
  }
  return page;
}

/** Resolves once the list is up to date; the plot follows. */
export async function refreshFilters() {
  const request = ++listRequests;
  const page = await readPage(starts.at(-1));
  if (request !== listRequests) return;
  shown = new Map(page.filters.map((info) => [info.name, info]));
  nextStart = page.next === null ? null : { after: page.next };
  showRows();
  choose([wanted, chosen].find((name) => shown.has(name)) ?? page.filters[0]?.name ?? null);
  wanted = null;

  const isFirst = starts.length === 1;
  byId("no-filters").hidden = shown.size > 0;
  setText(byId("no-filters"), isFirst ? "No filters yet." : "No filters from here on.");
  byId("pages").hidden = isFirst && !nextStart;
  // Not `disabled`, which would drop the focus on reaching the last page.
  byId("previous").ariaDisabled = String(isFirst);
  byId("next").ariaDisabled = String(!nextStart);
  showForecast();
}

/** Chooses a filter, and turns to it if it is not on this page. */
export async function reveal(name) {
  const { filters } = await readPage(starts.at(-1));
  if (!filters.some((info) => info.name === name)) starts.push({ after: name, from: true });
  wanted = name;
  await refreshFilters();
}

/** Drops all that was shown, as when the token is gone. */
export function forgetFilters() {
  listRequests++;
  forecastRequests++;
  starts = [{ after: "" }];
  shown = new Map();
  showRows();
  choose(null);
}

export function setUpPaging(onError) {
  const turn = (pages) => {
    starts = pages;
    nextStart = null;
    refreshFilters().catch(onError);
  };
  byId("previous").addEventListener("click", () => starts.length > 1 && turn(starts.slice(0, -1)));
  byId("next").addEventListener("click", () => nextStart && turn([...starts, nextStart]));
  byId("jump").addEventListener("submit", (event) => {
    event.preventDefault();
    const after = byId("jump-name").value;
    wanted = after;
    turn(after ? [...starts, { after, from: true }] : [starts[0]]);
  });
}
