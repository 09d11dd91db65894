// A browser tab for the code in the docs. Its socket is this process's standard input and output.

import { createInterface } from "node:readline";

class WebSocket {
  send = console.log;
}

// The page's code goes here.

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const receive = async () => socket.onmessage({ data: (await lines.next()).value });

await receive();
displayed.push({ role: "assistant", content: "High." });
report();
await receive();

// A request to resynchronise makes the page report by itself.
displayed.push({ role: "user", content: "And at six?" });
socket.onmessage({ data: '{"resync": true}' });
await receive();
process.exit();
