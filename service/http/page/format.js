// Numbers as text, and the few ways in which anything is put on the page. None parses markup.

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const PERCENT = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 3 });
const SIZE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const TIME_UNITS = [["d", 86400], ["h", 3600], ["m", 60]];

export const formatCount = (count) => COMPACT.format(count);
export const formatKeys = (count) => `${formatCount(count)} ${count === 1 ? "key" : "keys"}`;

export function formatRate(rate) {
  return rate > 0 && rate < 1e-5 ? rate.toExponential(1).replace(".0", "") : PERCENT.format(rate);
}

export function formatSize(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), SIZE_UNITS.length - 1);
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${SIZE_UNITS[power]}`;
}

export function formatDuration(seconds) {
  const [unit, length] = TIME_UNITS.find(([, each]) => seconds % each === 0) ?? ["s", 1];
  return `${seconds / length}${unit}`;
}

export const byId = (id) => document.getElementById(id);

export function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

/** Leaves equal text alone, so that a refresh keeps a selection and is not read out again. */
export function setText(node, text, className) {
  if (node.textContent !== text) node.textContent = text;
  if (className !== undefined) node.className = className;
}

export function setBar(bar, share, className = "") {
  bar.firstElementChild.style.width = `${100 * Math.min(share, 1)}%`;
  bar.firstElementChild.className = className;
}
