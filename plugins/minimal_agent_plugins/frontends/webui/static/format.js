// Numbers and dates as people read them.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const count = (n) => compact.format(n);
export const plural = (n, noun) => `${n} ${noun}${n === 1 ? "" : "s"}`;
export const usd = (n) => `$${n.toFixed(n > 0 && n < 0.1 ? 4 : 2)}`;
export const duration = (ms) => (ms == null ? "" : ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`);
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

export function when(iso) {
  const date = new Date(iso);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], today ? { timeStyle: "short" } : { dateStyle: "medium" });
}

/** An error for a person to read. Its class stays only where the rest says too little, as a missing key does. */
export function plainError(text) {
  const [start] = /^[A-Z]\w*(?:Error|Exception): /.exec(text) ?? [];
  if (!start) return text;
  const rest = text.slice(start.length);
  return rest.includes(" ") ? rest : `Something went wrong (${text.trim()}).`;
}
