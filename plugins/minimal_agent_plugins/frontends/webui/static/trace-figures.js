// A trace's numbers and labels, as words and small elements.

import { h } from "./dom.js";
import { count, duration, joined, usd } from "./format.js";

const FINE = ["ok", "completed"];
const UNDER_WAY = ["running", "waiting"];
const STOPPED = ["cancelled", "interrupted"];

export const failed = ({ status }) => ![...FINE, ...UNDER_WAY, ...STOPPED].includes(status);
export const elapsed = (row, now) => Math.max(0, (row.end ?? now) - row.start);

export function span(ms) {
  const seconds = Math.round(ms / 1000);
  if (seconds < 60) return duration(Math.round(ms));
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} m ${seconds % 60} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} m`;
}

export function badges(row) {
  const tone = failed(row) ? ".bad" : UNDER_WAY.includes(row.status) ? ".good" : "";
  const status = row.status[0].toUpperCase() + row.status.slice(1).replaceAll("_", " ");
  return [!FINE.includes(row.status) && h(`span.badge${tone}`, status), row.labels?.map((label) => h("span.badge", label))];
}

function cost({ cost, unpriced, estimated }) {
  if (unpriced) return cost ? `${usd(cost)}+` : null;
  return cost == null ? null : `${estimated ? "≈" : ""}${usd(cost)}`;
}

export const briefUsage = (totals = {}) => joined(totals.input != null && `${count(totals.input)} → ${count(totals.output)}`, cost(totals));

/** `[name, value]` pairs. What is not known yet is left out. */
export function usageFigures(totals = {}) {
  if (totals.input == null) return [];
  return [
    ["Input", totals.input.toLocaleString("en")],
    ["Output", totals.output.toLocaleString("en")],
    ["Cached", `${totals.input && Math.round((100 * totals.cached) / totals.input)}%`],
    ["Cost", cost(totals) ?? "Unknown"],
  ];
}

export const countFigures = ({ calls = 0, tools = 0 } = {}) => [
  ["Calls", calls.toLocaleString("en")],
  ["Tools", tools.toLocaleString("en")],
];

export const figures = (pairs) => h("dl.trace-figures", pairs.map(([name, value]) => h("div", h("dt", name), h("dd", value))));
