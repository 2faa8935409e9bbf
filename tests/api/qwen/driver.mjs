// Runs each line of stdin, a JSON string, as the body of an async function, and prints the result.
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const [sdk, baseUrl, token] = process.argv.slice(2);
const { DaemonClient, DaemonSessionClient } = await import(pathToFileURL(sdk));

const requests = []; // "ROUTE STATUS" of each reply that the SDK got
async function recordingFetch(url, options) {
  const response = await fetch(url, options);
  requests.push(`${new URL(url).pathname.split("/").at(-1)} ${response.status}`);
  return response;
}

async function until(check) {
  while (!check()) await new Promise((resolve) => setTimeout(resolve, 10));
  return check();
}

// Opens the session's stream and collects its frames.
async function watch(session) {
  const seen = { frames: [] };
  seen.first = (type) => until(() => seen.frames.find((frame) => frame.type === type));
  seen.done = (async () => {
    for await (const frame of session.events()) seen.frames.push(frame);
  })().catch((error) => (seen.error = String(error)));
  await seen.first("replay_complete");
  return seen;
}

Object.assign(globalThis, {
  DaemonSessionClient,
  client: new DaemonClient({ baseUrl, token, fetch: recordingFetch }),
  requests,
  until,
  watch,
  text: (words) => ({ prompt: [{ type: "text", text: words }] }),
  refusal: (promise) =>
    promise.then(
      (value) => ({ accepted: value }),
      ({ status, body, message }) => ({ status, body, message }),
    ),
});

const AsyncFunction = (async () => {}).constructor;
for await (const line of createInterface({ input: process.stdin })) {
  const reply = await AsyncFunction(JSON.parse(line))().then(
    (value) => ({ value: value ?? null }),
    (error) => ({ error: error.stack }),
  );
  console.log(JSON.stringify(reply));
}
