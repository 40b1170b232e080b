// The open session, folded from its changes. Modules read `state` and subscribe with `on`; only `apply` writes.
//
// Besides the feed's changes, the page makes these:
//   open        another session, or none, is shown; an empty `snapshot` follows
//   created     the welcome screen's session was made, with `id`
//   status      the answer of `/status`, with `status`
//   connection  the feed was lost, with `trouble`

const blank = () => ({
  messages: [],
  tools: {},
  questions: [],
  queue: [],
  busy: false,
  halted: null,
  status: null,
  trouble: null,
});

export const state = blank();
const listeners = [];
const without = (items, id) => items.filter((each) => each.id !== id);

/** Each gives the fields that its change sets. */
const folds = {
  open: blank,
  snapshot: ({ type, ...fields }) => ({ ...fields, trouble: null }),
  status: ({ status }) => ({ status }),
  connection: ({ trouble }) => ({ trouble }),
  message: ({ message }) => ({ messages: [...state.messages, message] }),
  queue: ({ op, item }) => ({ queue: [...without(state.queue, item.id), ...(op === "post" ? [item] : [])] }),
  "question.open": ({ question }) => ({ questions: [...without(state.questions, question.id), question] }),
  "question.close": ({ question_id }) => ({ questions: without(state.questions, question_id) }),
  "tool.end": (end) => ({ tools: { ...state.tools, [end.tool_call_id]: end } }),
  "run.start": () => ({ busy: true }),
  idle: () => ({ busy: false }),
  session_halted: ({ error }) => ({ halted: error }),
};

/** Calls `listener(change)` once the state has the change. `types` is a type, a list, or "*". Returns how to stop. */
export function on(types, listener) {
  const entry = { types: [types].flat(), listener };
  listeners.push(entry);
  return () => void (listeners.includes(entry) && listeners.splice(listeners.indexOf(entry), 1));
}

export function apply(change) {
  Object.assign(state, folds[change.type]?.(change));
  for (const { listener } of listeners.filter(({ types }) => types.includes(change.type) || types.includes("*"))) {
    try {
      listener(change);
    } catch (error) {
      reportError(error); // one module's fault keeps the change from no other
    }
  }
}

export function open() {
  apply({ type: "open" });
  const { status, trouble, ...empty } = blank();
  apply({ type: "snapshot", ...empty });
}
