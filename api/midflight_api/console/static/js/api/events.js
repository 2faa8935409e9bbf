// A session's event stream. EventSource cannot send a token, so this reads it through fetch.

import { sleep, visible } from "../lib/timing.js";
import { path, send } from "./http.js";

const RETRY_MS = 1000;
// Several heartbeats: a connection this quiet is dead, whatever the browser believes.
const SILENCE_MS = 45_000;

/** Gives `onEvents` each event after `cursor` once, in order, until the session closes or `signal` aborts. */
export async function followEvents(sessionId, cursor, onEvents, signal) {
  let closed = false;
  const deliver = (events) => {
    if (!events.length) return;
    cursor = events.at(-1).id;
    closed = events.some((event) => event.type === "session.closed");
    onEvents(events);
  };
  while (!signal.aborted && !closed) {
    await visible();
    const attempt = new AbortController();
    const hangUp = () => attempt.abort();
    // Browsers allow six connections to a host, so a hidden tab gives its own back.
    document.addEventListener("visibilitychange", hangUp, { signal: attempt.signal });
    let silence = setTimeout(hangUp, SILENCE_MS);
    try {
      const response = await send("GET", path`v1/sessions/${sessionId}/events`, {
        query: { after: cursor },
        signal: AbortSignal.any([signal, attempt.signal]),
      });
      for await (const events of batches(response)) {
        clearTimeout(silence);
        silence = setTimeout(hangUp, SILENCE_MS);
        deliver(events);
      }
    } catch {
      // Whatever broke the stream, the cure is to resume from the cursor. The page's own
      // requests report lasting trouble.
    }
    clearTimeout(silence);
    hangUp();
    await sleep(RETRY_MS);
  }
}

/** The events in each piece that arrives. The server writes an event's data on one line. */
async function* batches(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let piece; !(piece = await reader.read()).done; ) {
    const lines = (unfinished + piece.value).split("\n");
    unfinished = lines.pop();
    yield lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5)));
  }
}
