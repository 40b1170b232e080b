// Requests. Addresses are relative, so the page works below a proxy's prefix.

export const session = {
  id: null,
  api: (path = "") => `api/sessions/${encodeURIComponent(session.id)}${path}`,
  ui: (path) => `ui/sessions/${encodeURIComponent(session.id)}${path}`,
};

async function request(method, url, body) {
  const options = body && { headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(url, { method, ...options }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  const data = await response.json().catch(() => null);
  if (response.ok) return data;
  if (data?.detail === "Not Found") data.detail = "That needs a plugin which this server has not selected.";
  const detail = data?.detail?.map?.((each) => `${each.loc.at(-1)}: ${each.msg}`).join(" ") ?? data?.detail;
  throw Object.assign(new Error(detail ?? `The server answered ${response.status}.`), { status: response.status });
}

export const get = (url) => request("GET", url);
export const post = (url, body = {}) => request("POST", url, body);
export const remove = (url) => request("DELETE", url);

/** Follows the session until the returned function is called. Each connection starts with a snapshot. */
export function follow(onChange, onTrouble) {
  let source, timer, stopped;
  const connect = () => {
    source = new EventSource(session.ui("/changes"));
    source.onmessage = (event) => onChange(JSON.parse(event.data));
    source.onerror = async () => {
      source.close();
      // An EventSource does not say why it failed.
      const error = await get(session.api("/queue")).then(() => null, (error) => error);
      if (stopped) return;
      onTrouble(error?.status ? error.message : "The connection was lost. Reconnecting…");
      if (error?.status !== 404) timer = setTimeout(connect, error?.status ? 5000 : 700);
    };
  };
  connect();
  return () => {
    stopped = true;
    source.close();
    clearTimeout(timer);
  };
}
