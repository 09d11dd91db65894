// Compiled and never run: the published types, as an app uses them.
import { Reporter } from "turntree";

const reporter = new Reporter<{ role: "user" | "assistant"; content: string }>();
const messages = reporter.resume("{}");
messages.push({ role: "user", content: messages[0].content });
export const report: string = reporter.report(messages, { unchanged: 1 });
// @ts-expect-error A message needs a role.
reporter.report([{ content: "Tide?" }]);
