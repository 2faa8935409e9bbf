// Creates a session, switches its model, and prints a reply as it comes.
import { EventSourceParserStream } from "eventsource-parser/stream";
import createClient from "openapi-fetch";
import type { components, paths } from "./midflight.js";

type Event = components["schemas"]["Event"];

const api = createClient<paths>({
  baseUrl: process.env.MIDFLIGHT_URL,
  headers: { Authorization: `Bearer ${process.env.MIDFLIGHT_TOKEN}` },
});

function must<Data>({ data, error }: { data?: Data; error?: { detail: string } }) {
  if (!data) throw new Error(error?.detail);
  return data;
}

const session = must(
  await api.POST("/v1/sessions", {
    params: { header: { "Idempotency-Key": crypto.randomUUID() } },
    body: { provider: "demo", config: { model: "demo-small" } },
  }),
);
const params = { path: { session_id: session.id } };

must(await api.PATCH("/v1/sessions/{session_id}/config", { params, body: { model: "demo-large" } }));
must(await api.POST("/v1/sessions/{session_id}/turns", { params, body: { prompt: "Hello" } }));

const stream = must(await api.GET("/v1/sessions/{session_id}/events", { params, parseAs: "stream" }));
const messages = stream.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());

for await (const message of messages) {
  const event: Event = JSON.parse(message.data);
  if (event.truncated) continue; // its data may lack any field

  if (event.type === "config.changed") {
    console.log(`${event.data.by} changed the model to ${event.data.values.model}`);
  } else if (event.type === "update" && event.data.sessionUpdate === "agent_message_chunk") {
    const { content } = event.data;
    if (!Array.isArray(content)) process.stdout.write(content?.text ?? "");
  } else if (event.type === "turn.ended") {
    console.log(`\nThe turn ${event.data.status}, with ${event.data.usage.output_tokens} tokens.`);
    break;
  }
}
