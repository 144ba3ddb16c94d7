// Sends one stream through ioredis. internal/testkit/testload describes the input.
const readline = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");
const { Redis } = require("ioredis");

const randomBelow = (limit) => Math.floor(Math.random() * limit);

function argument(stream, word) {
  if (word === "{key}") return stream.keys[randomBelow(stream.keys.length)];
  if (word === "{value}") return "v".repeat(stream.min_bytes + randomBelow(stream.max_bytes - stream.min_bytes + 1));
  return word;
}

async function send(stream, client) {
  for (let due = performance.now(); ; ) {
    due -= (1000 * Math.log(1 - Math.random())) / stream.rate;
    const wait = due - performance.now();
    if (wait > 0) await sleep(wait);
    await client.call(...stream.template.map((word) => argument(stream, word)));
  }
}

async function main() {
  const lines = readline.createInterface({ input: process.stdin })[Symbol.asyncIterator]();
  const stream = JSON.parse((await lines.next()).value);
  const clients = Array.from({ length: stream.connections }, () => new Redis(stream.port, "127.0.0.1"));
  await Promise.all(clients.map((client) => client.ping()));
  console.log("connected");
  await lines.next();
  for (const client of clients) send(stream, client);
  // The input ends if the test dies.
  await lines.next();
  process.exit(1);
}

main();
