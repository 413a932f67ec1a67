// Draws the numbers that it is given; the error model behind them is the server's.

import { formatCount, formatRate } from "./format.js";

const MARGIN = { left: 52, right: 12, top: 12, bottom: 22 };

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

const line = (corners, style = "") => shape("path", { d: `M${corners.join("L")}`, class: style });

function label(text, x, y, anchor, style = "") {
  return shape("text", { x, y, "text-anchor": anchor, class: style }, text);
}

function area(corners, floor) {
  return line([[corners[0][0], floor], ...corners, [corners.at(-1)[0], floor]], "area");
}

/** Round numbers from zero up to `most`. */
function ticks(most, leastStep = 0) {
  const power = 10 ** Math.floor(Math.log10(most / 5));
  const factor = [1, 2, 5].find((each) => most / (each * power) <= 6) ?? 10;
  const step = Math.max(factor * power, leastStep);
  return Array.from({ length: Math.floor(most / step) + 1 }, (_, index) => index * step);
}

/** The newest of `values` is at the right edge. */
export function drawHistory(svg, values) {
  if (values.length < 2) return svg.replaceChildren();
  const most = Math.max(...values, 1);
  const corners = values.map((value, index) => [
    (100 * index) / (values.length - 1),
    20 - (19 * value) / most,
  ]);
  svg.replaceChildren(area(corners, 20), line(corners));
}

/** The rate against the items: solid as far as the filter has come, and dashed from there. */
export function drawForecast(svg, info, points) {
  const { width, height } = svg.getBoundingClientRect();
  if (width === 0) return;
  const mostItems = Math.max(points.at(-1).items, info.items);
  const mostRate = 1.15 * Math.max(points.at(-1).fpr, info.fpr, info.estimated_fpr);
  const [left, right, floor] = [MARGIN.left, width - MARGIN.right, height - MARGIN.bottom];
  const x = (items) => left + ((right - left) * items) / mostItems;
  const y = (rate) => floor - ((floor - MARGIN.top) * rate) / mostRate;
  const level = (rate, style) => line([[left, y(rate)], [right, y(rate)]], style);

  const corners = points.map((point) => [x(point.items), y(point.fpr)]);
  const [nowX, nowY] = [x(info.items), y(info.estimated_fpr)];
  const passed = corners.filter(([at]) => at <= nowX);
  const ahead = corners.slice(passed.length);
  if (ahead.length > 0) {
    const [[x0, y0], [x1, y1]] = [passed.at(-1), ahead[0]];
    passed.push([nowX, y0 + ((y1 - y0) * (nowX - x0)) / (x1 - x0)]);
  }
  const isNearLeft = nowX < left + 40;

  svg.replaceChildren(
    ...ticks(mostRate).flatMap((rate) => [
      level(rate, "grid"),
      label(formatRate(rate), left - 6, y(rate) + 4, "end"),
    ]),
    ...ticks(mostItems, 1).map((items) =>
      label(items ? formatCount(items) : "0 keys", x(items), height - 5, "middle")),
    area(passed, floor),
    level(info.fpr, "target"),
    label(`target ${formatRate(info.fpr)}`, left + 4, y(info.fpr) - 5, "start", "target"),
    line(passed),
    line([passed.at(-1), ...ahead], "ahead"),
    shape("circle", { cx: nowX, cy: nowY, r: 5 }),
    label("now", nowX + (isNearLeft ? 6 : -8), nowY - 7, isNearLeft ? "start" : "end", "now"),
  );
}
