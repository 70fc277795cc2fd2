// Names a thread and takes back its last turn, through Codex's app server.
// Arguments: the codex program, the thread's id, the name.
const [program, threadId, name] = process.argv.slice(1);
const server = require("node:child_process").spawn(program, ["app-server"], { stdio: ["pipe", "pipe", "inherit"] });
const lines = require("node:readline").createInterface(server.stdout)[Symbol.asyncIterator]();

async function call(method, params) {
  server.stdin.write(JSON.stringify({ id: method, method, params }) + "\n");
  for (;;) {
    const message = JSON.parse((await lines.next()).value);
    if (message.id !== method) continue;
    if (message.error) throw new Error(`${method}: ${message.error.message}`);
    return message.result;
  }
}

(async () => {
  await call("initialize", { clientInfo: { name: "test", version: "1" }, capabilities: { experimentalApi: true } });
  const { thread } = await call("thread/resume", { threadId });
  await call("thread/name/set", { threadId, name });
  await call("thread/revert", { threadId, beforeTurnId: thread.turns.at(-1).id });
  server.stdin.end();
})();
