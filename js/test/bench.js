// The median time to report one new message, in milliseconds, beside that of encoding the whole transcript.
import { Reporter } from "turntree";

const say = (number) => ({
  role: number % 2 ? "assistant" : "user",
  segments: [{ content: `${number} `.padEnd(number % 2 ? 800 : 100, "tide "), content_type: "markdown" }],
});

console.log("| Exchanges | report | report, with unchanged | JSON.stringify |");
for (const exchanges of [100, 1_000, 10_000]) {
  const [reporter, messages] = [new Reporter(), Array.from({ length: 2 * exchanges }, (_, at) => say(at))];
  const settle = (options) => {
    const { id, add } = JSON.parse(reporter.report(messages, options));
    reporter.acknowledge(JSON.stringify({ id, marks: add.map((_, at) => `${id}/${at}`) }));
  };
  settle();
  const ways = [settle, () => settle({ unchanged: messages.length - 1 }), () => JSON.stringify(messages)];
  const times = ways.map(() => []);
  for (let round = 0; round < 21; round++) {
    ways.forEach((way, at) => {
      messages.push(say(messages.length));
      const start = performance.now();
      way();
      times[at].push(performance.now() - start);
    });
  }
  const medians = times.map((own) => own.sort((a, b) => a - b)[10].toPrecision(2));
  console.log(`| ${exchanges} | ${medians.join(" | ")} |`);
}
