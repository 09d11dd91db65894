// The sending side of turntree's transcript reports. It must make the same reports as
// src/report/reporter.rs, which docs/report-vectors.jsonl checks.

/** Acknowledgements of reports older than this many are ignored. */
const AWAITED = 16;

/**
 * @typedef {import("./reporter.d.ts").Message} Message
 * @typedef {{ mark?: string, next: Map<string, Stored> }} Stored
 *   An acknowledged transcript: the mark of its last message, and what has followed it, by JSON text.
 * @typedef {{ text: string, trace: unknown[] | undefined }} Displayed
 * @typedef {{ text: string, dependencies: string[] }} Added
 */

export class Reporter {
  #name;
  #sent = 0;
  /** @type {Displayed[]} The messages of the last report. */
  #displayed = [];
  /** @type {Stored[]} The empty transcript, then each start of `#displayed` that is acknowledged. */
  #path = [{ next: new Map() }];
  /** @type {Map<string, string>} Marks, by the text of their message. */
  #messages = new Map();
  /** @type {Map<string, { in: string, at: number }>} A message that has each dependency, and where. */
  #dependencies = new Map();
  /** @type {Map<string, { after: Stored, added: Added[] }>} Unacknowledged reports, oldest first. */
  #awaited = new Map();

  /** @param {string} [name] */
  constructor(name = btoa(String.fromCharCode(...crypto.getRandomValues(new Uint8Array(6))))) {
    this.#name = name;
  }

  /**
   * @param {readonly Message[]} messages
   * @param {{ unchanged?: number }} [options]
   */
  report(messages, { unchanged = 0 } = {}) {
    if (!Array.isArray(messages)) throw new TypeError("messages must be an array");
    if (!Number.isInteger(unchanged)) throw new TypeError("unchanged must be an integer");
    this.#display(messages, Math.max(unchanged, 0));

    const after = this.#path[this.#path.length - 1];
    /** @type {Map<string, number>} */
    const positions = new Map();
    /** @type {Added[]} */
    const added = [];
    const add = this.#displayed.slice(this.#path.length - 1).map(({ text }) => {
      /** @type {string[]} */
      const dependencies = [];
      added.push({ text, dependencies });
      return (
        this.#messages.get(text) ??
        swapDependencies(JSON.parse(text), (dependency) => {
          dependencies.push(dependency);
          if (!positions.has(dependency)) positions.set(dependency, positions.size);
          return positions.get(dependency);
        })
      );
    });
    const deps = [...positions.keys()].map(
      (text) => this.#dependencies.get(text) ?? { value: JSON.parse(text) },
    );

    const id = `${this.#name}.${++this.#sent}`;
    this.#awaited.delete(`${this.#name}.${this.#sent - AWAITED}`);
    this.#awaited.set(id, { after, added });
    return JSON.stringify({ id, after: after.mark, add: unlessEmpty(add), deps: unlessEmpty(deps) });
  }

  /** @param {string} acknowledgement */
  acknowledge(acknowledgement) {
    const { id, marks } = parse(acknowledgement, "an acknowledgement");
    if (typeof id !== "string") throw new TypeError("an acknowledgement must have an id");
    const awaited = this.#awaited.get(id);
    this.#awaited.delete(id);
    if (awaited) this.#learn(awaited.after, awaited.added, marks);
  }

  /**
   * @param {string} restored
   * @returns {Message[]}
   */
  resume(restored) {
    const { messages, marks } = parse(restored, "a restored transcript");
    if (!Array.isArray(messages)) throw new TypeError("a restored transcript must have messages");
    this.resync();
    this.#display(messages, 0);
    const added = this.#displayed.map(({ text }) => {
      /** @type {string[]} */
      const dependencies = [];
      swapDependencies(JSON.parse(text), (dependency) => dependencies.push(dependency));
      return { text, dependencies };
    });
    this.#learn(this.#path[0], added, marks);
    return messages;
  }

  resync() {
    this.#displayed = [];
    this.#path = [{ next: new Map() }];
    this.#messages.clear();
    this.#dependencies.clear();
    this.#awaited.clear();
  }

  /**
   * Brings `#displayed` and `#path` up to date, and encodes only from the first message that differs.
   * @param {readonly Message[]} messages
   * @param {number} unchanged
   */
  #display(messages, unchanged) {
    const displayed = this.#displayed;
    const comparable = Math.min(messages.length, displayed.length);
    let same = Math.min(unchanged, comparable);
    for (; same < comparable; same++) {
      const { text, trace } = displayed[same];
      if (trace && follow(messages[same], trace, 0) === trace.length) continue;
      const now = encode(messages[same], same);
      if (now.text !== text) break;
      displayed[same].trace = now.trace;
    }

    const changed = Array.from(messages.slice(same), (message, at) => encode(message, same + at));
    displayed.length = same;
    changed.forEach((message) => displayed.push(message));
    const path = this.#path;
    path.length = Math.min(path.length, same + 1);
    while (path.length <= displayed.length) {
      const next = path[path.length - 1].next.get(displayed[path.length - 1].text);
      if (!next) break;
      path.push(next);
    }
  }

  /**
   * @param {Stored} after
   * @param {Added[]} added
   * @param {string[]} marks
   */
  #learn(after, added, marks) {
    marks.slice(0, added.length).forEach((mark, index) => {
      const { text, dependencies } = added[index];
      dependencies.forEach((dependency, at) => this.#dependencies.set(dependency, { in: mark, at }));
      this.#messages.set(text, mark);
      const stored = after.next.get(text) ?? { mark, next: new Map() };
      stored.mark = mark;
      after.next.set(text, stored);
      after = stored;
    });
  }
}

/** @param {unknown[]} list */
function unlessEmpty(list) {
  return list.length > 0 ? list : undefined;
}

/**
 * @param {string} text
 * @param {string} name
 * @returns {{ id?: unknown, messages?: unknown, marks: string[] }}
 */
function parse(text, name) {
  if (typeof text !== "string") throw new TypeError(`${name} must be the JSON text that the store gave`);
  const parsed = JSON.parse(text);
  if (!Array.isArray(parsed?.marks)) throw new TypeError(`${name} must have marks`);
  return parsed;
}

/**
 * Replaces each dependency of a message, in the order of its text.
 * @param {any} object A message, or one of its segments.
 * @param {(dependency: string) => unknown} swap Takes the dependency's JSON text.
 */
function swapDependencies(object, swap, isMessage = true) {
  if (typeof object !== "object" || object === null) return object;
  for (const [key, value] of Object.entries(object)) {
    if (!Array.isArray(value)) continue;
    if (key === "html_deps" || key === "htmlDeps") {
      object[key] = value.map((dependency) => swap(JSON.stringify(dependency)));
    } else if (key === "segments" && isMessage) {
      value.forEach((segment) => swapDependencies(segment, swap, false));
    }
  }
  return object;
}

/**
 * @param {Message} message
 * @param {number} position
 * @returns {Displayed}
 */
function encode(message, position) {
  if (typeof message?.role !== "string") {
    throw new TypeError(`messages[${position}] must be an object with a role`);
  }
  const text = JSON.stringify(message);
  /** @type {unknown[]} */
  const trace = [];
  return { text, trace: record(message, trace) ? trace : undefined };
}

// A trace lists the keys and the primitive values of a message in order, between these brackets. It shares
// their strings, so comparing with it reads no text, and yet it shows any edit that was made in place.
const [OBJECT, ARRAY, END] = [Symbol("{"), Symbol("["), Symbol("end")];

/**
 * Adds a value to a trace. False if its JSON could change unseen, as a `Date`'s can.
 * @param {any} value
 * @param {unknown[]} trace
 * @returns {boolean}
 */
function record(value, trace) {
  if (typeof value !== "object" || value === null) {
    trace.push(value);
    return typeof value !== "function";
  }
  if (!isPlain(value)) return false;
  if (Array.isArray(value)) {
    trace.push(ARRAY);
    for (const element of value) if (!record(element, trace)) return false;
  } else {
    trace.push(OBJECT);
    for (const key in value) {
      trace.push(key);
      if (!record(value[key], trace)) return false;
    }
  }
  trace.push(END);
  return true;
}

/**
 * The position just past a value that is in the trace at `at`, or -1 if it differs.
 * @param {any} value
 * @param {unknown[]} trace
 * @param {number} at
 * @returns {number}
 */
function follow(value, trace, at) {
  if (typeof value !== "object" || value === null) return value === trace[at] ? at + 1 : -1;
  if (!isPlain(value)) return -1;
  if (Array.isArray(value)) {
    if (trace[at++] !== ARRAY) return -1;
    for (let index = 0; index < value.length && at >= 0; index++) at = follow(value[index], trace, at);
  } else {
    if (trace[at++] !== OBJECT) return -1;
    for (const key in value) {
      if (trace[at] !== key) return -1;
      at = follow(value[key], trace, at + 1);
    }
  }
  return trace[at] === END ? at + 1 : -1;
}

/** @param {object} container */
function isPlain(container) {
  return (
    !("toJSON" in container) &&
    (Array.isArray(container) || Object.getPrototypeOf(container) === Object.prototype)
  );
}
