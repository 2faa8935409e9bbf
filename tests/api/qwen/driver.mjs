// Runs each line of stdin, a JSON string, as the body of an async function, and prints the result.
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const [sdk, baseUrl, token] = process.argv.slice(2);
const { DaemonClient, DaemonSessionClient } = await import(pathToFileURL(sdk));

const requests = []; // "ROUTE STATUS" of each reply that the SDK got
async function recordingFetch(url, options) {
  const route = new URL(url).pathname.split("/").at(-1);
  const response = await ({ prompt: fetchPrompt, events: fetchStream }[route] ?? fetch)(url, options);
  requests.push(`${route} ${response.status}`);
  return response;
}

// The SDK hangs if it reads a turn's end before the prompt's 202. The server's head start for the
// 202 does not outlast a stall, so streams wait here for every prompt's reply.
let unanswered = 0;

async function fetchPrompt(url, options) {
  unanswered += 1;
  try {
    const response = await fetch(url, options);
    return new Response(await response.arrayBuffer(), response);
  } finally {
    setTimeout(() => (unanswered -= 1)); // once the SDK has read it
  }
}

async function fetchStream(url, options) {
  const response = await fetch(url, options);
  const transform = (chunk, stream) => until(() => !unanswered).then(() => stream.enqueue(chunk));
  return new Response(response.body.pipeThrough(new TransformStream({ transform })), response);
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
