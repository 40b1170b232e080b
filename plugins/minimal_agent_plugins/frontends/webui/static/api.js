// Requests. Addresses are relative, so the page works below a proxy's prefix.
// Only `fetch` carries the browser's key (see the server's access.js), so streams and images use it too.

export const UNREACHABLE = "The server cannot be reached.";

export const session = {
  id: null,
  api: (path = "", id = session.id) => `api/sessions/${encodeURIComponent(id)}${path}`,
  ui: (path) => `ui/sessions/${encodeURIComponent(session.id)}${path}`,
};

async function respond(method, url, body, signal) {
  const options = body && { headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(url, { method, signal, ...options }).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (response.ok) return response;
  const data = await response.json().catch(() => null);
  if (data?.detail === "Not Found") data.detail = "That needs a plugin which this server has not selected.";
  const detail = data?.detail?.map?.((each) => `${each.loc.at(-1)}: ${each.msg}`).join(" ") ?? data?.detail;
  throw Object.assign(new Error(detail ?? `The server answered ${response.status}.`), { status: response.status });
}

const request = async (...given) => (await respond(...given)).json().catch(() => null);
export const get = (url) => request("GET", url);
export const post = (url, body = {}) => request("POST", url, body);
export const remove = (url) => request("DELETE", url);

export async function loadImage(image, url) {
  const reader = new FileReader();
  reader.onload = () => (image.src = reader.result);
  await respond("GET", url)
    .then(async (response) => reader.readAsDataURL(await response.blob()))
    .catch((error) => (image.alt = error.message));
}

/** The server writes each event's data on one line. */
async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = chunk.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) yield JSON.parse(line.slice(6));
  }
}

/** Follows a stream of events, connecting again when it is lost, until the returned function is called. */
export function followStream(url, onData, onTrouble) {
  const stop = new AbortController();
  let timer;
  const read = async () => {
    for await (const data of events(await respond("GET", url, null, stop.signal))) {
      if (stop.signal.aborted) return;
      onData(data);
    }
  };
  const connect = async () => {
    const error = await read().catch((error) => error);
    if (stop.signal.aborted) return;
    onTrouble(error?.status ? error.message : "The connection was lost. Reconnecting…");
    if (error?.status !== 404) timer = setTimeout(connect, error?.status ? 5000 : 700);
  };
  connect();
  return () => {
    stop.abort();
    clearTimeout(timer);
  };
}
