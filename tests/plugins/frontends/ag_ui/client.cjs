// The official client. Each line in is one run, and each line out is what came of it.
const { HttpAgent } = require("@ag-ui/client");
const { createInterface } = require("node:readline");
const { randomUUID } = require("node:crypto");

const agent = new HttpAgent({ url: "", threadId: "my/thread", headers: { authorization: "Bearer secret" } });

createInterface({ input: process.stdin }).on("line", async (line) => {
  const { url, say, abort, ...parameters } = JSON.parse(line);
  if (abort) return agent.abortRun();
  agent.url = url;
  if (say) agent.addMessage({ id: randomUUID(), role: "user", content: say });
  const events = [];
  let error = null;
  try {
    await agent.runAgent(parameters, { onEvent: ({ event }) => void events.push(event) });
  } catch (caught) {
    error = String(caught);
  }
  console.log(JSON.stringify({ events, error, messages: agent.messages }));
});
