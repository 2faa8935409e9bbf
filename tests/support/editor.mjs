// An editor on the official ACP SDK, driven through JSON lines by editor.py.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { Readable, Writable } from "node:stream";

const [sdk, command, ...args] = process.argv.slice(2);
const acp = await import(sdk);
const report = (message) => console.log(JSON.stringify(message));

const child = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] });
child.on("close", (code) => process.stdout.write("", () => process.exit(code ?? 1)));
const [forSdk, forReport] = Readable.toWeb(child.stdout).tee();
createInterface({ input: Readable.fromWeb(forReport) }).on("line", (line) => report({ line }));

const answers = [];
const ask = ({ params, signal }) =>
  new Promise((resolve) => {
    const number = answers.push(resolve) - 1;
    signal.addEventListener("abort", () => report({ withdrawn: number }));
    report({ asked: { number, ...params } });
  });

const { agent } = acp
  .client({ name: "test-editor" })
  .onNotification(acp.methods.client.session.update, ({ params }) => report({ update: params }))
  .onRequest(acp.methods.client.session.requestPermission, ask)
  .onRequest(acp.methods.client.elicitation.create, ask)
  .connect(acp.ndJsonStream(Writable.toWeb(child.stdin), forSdk));

let latest;
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params, answer, withdraw } = JSON.parse(line);
  if (withdraw) latest.abort();
  else if (answer !== undefined) answers[answer](params);
  else if (id === undefined) agent.notify(method, params);
  else {
    latest = new AbortController();
    agent.request(method, params, { cancellationSignal: latest.signal }).then(
      (result) => report({ reply: { id, result } }),
      ({ code, message, data }) => report({ reply: { id, error: { code, message, data } } }),
    );
  }
}
child.stdin.end();
