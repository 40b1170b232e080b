// Which words of the trace's filter are in a row's reply, arguments or result. Only the server has those.

import { get, session } from "./api.js";

const PAUSE_MS = 250;
const key = ({ agentId, callId, toolCallId }) => JSON.stringify([agentId, callId, toolCallId].map((id) => id ?? null));

export class Search {
  isBusy = false;
  error = null;
  #url = session.ui("/trace/search");
  #found = new Map();
  #wanted = "";
  #onFound;

  constructor(onFound) {
    this.#onFound = onFound;
  }

  /** A tool that another tool called is found without a model call's id. */
  has(row, word) {
    if (row.kind !== "call" && row.kind !== "tool") return false;
    const places = [row.target, { ...row.target, callId: null }];
    return places.some((place) => this.#found.get(key(place))?.some((each) => each.words.includes(word)));
  }

  /** One request at a time, however fast someone types or the trace grows. */
  async ask(text) {
    this.#wanted = text.trim();
    this.error = null;
    if (this.isBusy || !this.#wanted) return;
    this.isBusy = true;
    while (this.#wanted) {
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
      const words = this.#wanted;
      this.#wanted = "";
      try {
        this.#found = Map.groupBy((await get(`${this.#url}?${new URLSearchParams({ words })}`)).found, key);
      } catch (error) {
        this.error = `Arguments and results were not searched. ${error.message}`;
      }
      this.isBusy = Boolean(this.#wanted);
      this.#onFound();
    }
  }
}
