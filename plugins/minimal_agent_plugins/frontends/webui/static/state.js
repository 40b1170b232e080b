// The open session, folded from its changes. Modules read `state` and subscribe with `on`; only `apply` writes.
//
// Besides the feed's changes, the page makes these:
//   open        another session, or none, is shown; an empty `snapshot` follows
//   created     the welcome screen's session was made, with `id`
//   status      the answer of `/status`, with `status`
//   choices     the agent, model and mode, and what else could be picked, with `choices`
//   rewound     this page has rewound the session, or checked a branch out
//   connection  the feed was lost, with `trouble`

const blank = () => ({
  messages: [],
  tools: {},
  questions: [],
  queue: [],
  busy: false,
  halted: null,
  can_retry: false,
  /** The model call under way: `{ heardAt }`, with `error` and `fallback` or `retryAt` after a failed attempt. */
  call: null,
  status: null,
  trouble: null,
});

export const state = blank();
const listeners = [];
const without = (items, id) => items.filter((each) => each.id !== id);

const heard = () => ({ call: { heardAt: Date.now() } });

/** The wait before another attempt is not the model's silence. */
function attempt({ error, fallback, retry_in }, silentFor = 0) {
  const retryAt = retry_in == null ? null : Date.now() + 1000 * retry_in;
  return { error, fallback, retryAt, heardAt: Math.max(retryAt, Date.now() - 1000 * silentFor) };
}

/** Each gives the fields that its change sets. */
const folds = {
  open: blank,
  snapshot: ({ type, call, silent_for, ...fields }) => ({ ...fields, call: call && attempt(call, silent_for), trouble: null }),
  status: ({ status }) => ({ status }),
  connection: ({ trouble }) => ({ trouble }),
  message: ({ message }) => ({ messages: [...state.messages, message] }),
  queue: ({ op, item }) => ({ queue: [...without(state.queue, item.id), ...(op === "post" ? [item] : [])] }),
  "question.open": ({ question }) => ({ questions: [...without(state.questions, question.id), question] }),
  "question.close": ({ question_id }) => ({ questions: without(state.questions, question_id) }),
  "tool.end": (end) => ({ tools: { ...state.tools, [end.tool_call_id]: end } }),
  "call.request": heard,
  draft: ({ earlier }) => (earlier ? {} : heard()),
  heard,
  "call.failed": (failure) => ({ call: failure.fallback || failure.retry_in != null ? attempt(failure) : null }),
  "call.response": () => ({ call: null }),
  "run.start": () => ({ busy: true, can_retry: false }),
  "run.end": () => ({ call: null }),
  idle: ({ can_retry }) => ({ busy: false, can_retry }),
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
