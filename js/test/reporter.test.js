import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { Reporter } from "turntree";

const say = (content, rest) => ({ role: "user", segments: [{ content }], ...rest });

/** Reports, acknowledges with marks that name the report, and gives the report. */
function settle(reporter, messages, options) {
  const report = JSON.parse(reporter.report(messages, options));
  reporter.acknowledge(answer(report));
  return report;
}

function answer({ id, add = [] }) {
  return JSON.stringify({ id, marks: add.map((_, at) => `${id}/${at}`) });
}

test("the vectors give the same reports, byte for byte", () => {
  const lines = readFileSync(new URL("../../docs/report-vectors.jsonl", import.meta.url), "utf8");
  const reporter = new Reporter("tab");
  for (const { displayed, report, acknowledgement } of lines.trim().split("\n").map(JSON.parse)) {
    assert.equal(reporter.report(displayed), JSON.stringify(report));
    reporter.acknowledge(JSON.stringify(acknowledgement));
  }
});

const edits = {
  "a nested string": (message) => (message.segments[0].content = "edited"),
  "a new element": (message) => message.segments.push({}),
  "a removed element": (message) => message.segments.pop(),
  "a new key": (message) => (message.segments[0].seen = null),
  "a removed key": (message) => delete message.empty,
  "an array that becomes an object": (message) => (message.empty = {}),
  "a number that becomes a string": (message) => (message.count = "1"),
  "an element that moves outwards": (message) => message.nested.push(message.nested[0].pop()),
  "an object that becomes a date": (message) => (message.blank = new Date(0)),
  "an array that gains toJSON": (message) => (message.empty.toJSON = () => 1),
};
for (const [name, edit] of Object.entries(edits)) {
  test(`an edit in place is reported: ${name}`, () => {
    const reporter = new Reporter("tab");
    const messages = [say("a"), say("b", { empty: [], blank: {}, count: 1, nested: [[1]] }), say("c")];
    settle(reporter, messages);
    edit(messages[1]);
    const add = [JSON.parse(JSON.stringify(messages[1])), "tab.1/2"];
    assert.deepEqual(settle(reporter, messages), { id: "tab.2", after: "tab.1/0", add });
  });
}

test("a value with hidden state is encoded each time", () => {
  const [reporter, messages] = [new Reporter("tab"), [say("a", { at: new Date(0) })]];
  settle(reporter, messages);
  assert.equal(settle(reporter, messages).add, undefined);
  messages[0].at.setTime(1000);
  assert.equal(settle(reporter, messages).add[0].at, "1970-01-01T00:00:01.000Z");
});

test("only new messages are encoded, even if all are new objects", (t) => {
  const [reporter, messages] = [new Reporter(), Array.from({ length: 100 }, (_, at) => say(`${at}`))];
  settle(reporter, messages);
  const stringify = t.mock.method(JSON, "stringify");
  reporter.report([...structuredClone(messages), say("new")]);
  assert.equal(stringify.mock.calls.filter((call) => call.arguments[0].role).length, 1);
});

test("messages that are promised unchanged are not read, and are sent until acknowledged", () => {
  const reporter = new Reporter("tab");
  settle(reporter, [say("a")]);
  reporter.report([null, say("lost")], { unchanged: 1 });
  const report = settle(reporter, [null, null, say("c")], { unchanged: 2 });
  assert.deepEqual(report, { id: "tab.3", after: "tab.1/0", add: [say("lost"), say("c")] });
});

test("a promise covers only what the reporter has seen", () => {
  const [reporter, messages] = [new Reporter(), [say("a"), say("b")]];
  assert.deepEqual(settle(reporter, messages, { unchanged: 9 }).add, messages);
  reporter.resync();
  assert.deepEqual(settle(reporter, messages, { unchanged: 2 }).add, messages);
});

test("late, short, repeated and foreign acknowledgements", () => {
  const [reporter, messages] = [new Reporter("tab"), [say("a"), say("b")]];
  const first = JSON.parse(reporter.report(messages));
  reporter.acknowledge(answer({ ...first, id: "other.1" }));
  assert.equal(JSON.parse(reporter.report(messages)).after, undefined);
  reporter.acknowledge(JSON.stringify({ id: "tab.1", marks: ["only"] }));
  reporter.acknowledge(answer(first));
  assert.deepEqual(JSON.parse(reporter.report(messages)), { id: "tab.3", after: "only", add: [say("b")] });
});

test("an acknowledgement from before a resync, or from long ago, is ignored", () => {
  const outdate = [(own) => own.resync(), (own) => Array.from({ length: 16 }, () => own.report([]))];
  for (const action of outdate) {
    const reporter = new Reporter();
    const old = JSON.parse(reporter.report([say("a")]));
    action(reporter);
    reporter.acknowledge(answer(old));
    assert.deepEqual(settle(reporter, [say("a")]).add, [say("a")]);
  }
});

test("after resume, neither messages nor dependencies are sent again", () => {
  const reporter = new Reporter("tab");
  const stored = [say("a", { htmlDeps: [{ name: "table" }, { name: "chart" }] })];
  const messages = reporter.resume(JSON.stringify({ messages: stored, marks: ["m"] }));
  assert.deepEqual(messages, stored);
  assert.deepEqual(settle(reporter, [...messages, say("b", { html_deps: [{ name: "chart" }] })]), {
    id: "tab.1",
    after: "m",
    add: [say("b", { html_deps: [0] })],
    deps: [{ in: "m", at: 1 }],
  });
});

test("bad input is refused by name, and the next report is right", () => {
  const reporter = new Reporter("tab");
  settle(reporter, [say("a")]);
  const cycle = say("b");
  cycle.self = cycle;
  assert.throws(() => reporter.report("a"), /must be an array/);
  assert.throws(() => reporter.report([say("a"), { content: "b" }]), /messages\[1\] must be an object/);
  assert.throws(() => reporter.report([say("z"), cycle]), /circular/);
  assert.throws(() => reporter.report([], { unchanged: NaN }), /integer/);
  assert.throws(() => reporter.acknowledge({ id: "tab.1", marks: [] }), /JSON text/);
  assert.throws(() => reporter.resume("null"), /must have marks/);
  assert.deepEqual(settle(reporter, [say("a")], { unchanged: 1 }), { id: "tab.2", after: "tab.1/0" });
});
