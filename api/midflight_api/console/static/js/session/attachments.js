// What goes with a prompt. A pasted image is shown to the model; a file is put in the workspace.

import { path, send } from "../api/http.js";
import { h, render } from "../lib/dom.js";
import { button } from "../ui/actions.js";
import { icon } from "../ui/icons.js";
import { revealed } from "./revealed.js";

const MODEL_IMAGES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const THUMBNAIL_PX = 56;
const UPLOAD_PATIENCE_MS = 600_000;

/** The attachments of the prompt being written, each `{file, inline}`. They take what is pasted into `input`. */
export function attachmentTray(input) {
  const list = h("ul.attachments.slot", { "aria-label": "Attachments" });
  const chooser = h("input", { type: "file", multiple: true, hidden: true, onchange: choose });
  let held = [];

  function hold(attachments) {
    held = attachments;
    render(list, held.map((one) => h("li", { key: one.key },
      one.inline && thumbnail(one.file),
      h("span.clipped", revealed(one.file.name)),
      button(".link", "Remove", () => hold(held.filter((other) => other !== one)), { "aria-label": `Remove ${one.file.name}` }))));
  }

  function add(files, mayInline) {
    const attachment = (file) => ({ file, inline: mayInline && MODEL_IMAGES.includes(file.type), key: Math.random() });
    hold([...held, ...[...files].map(attachment)]);
  }

  function choose() {
    add(chooser.files, false);
    chooser.value = "";
  }

  input.addEventListener("paste", (event) => {
    // Text copied from an office program comes with a picture of itself.
    if (!event.clipboardData.files.length || event.clipboardData.types.includes("text/rtf")) return;
    event.preventDefault();
    add(event.clipboardData.files, true);
  });
  input.addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    add(event.dataTransfer.files, false);
  });

  return {
    list,
    button: [button(".quiet.attach", [icon("attach"), "Attach"], () => chooser.click()), chooser],
    restore: (attachments) => hold([...held, ...attachments]),
    take() {
      const taken = held;
      hold([]);
      return taken;
    },
  };
}

// A canvas, since the content security policy lets no image in.
function thumbnail(file) {
  const canvas = h("canvas", { width: THUMBNAIL_PX, height: THUMBNAIL_PX, "aria-hidden": true });
  const draw = (image) => {
    const side = Math.min(image.width, image.height);
    canvas.getContext("2d").drawImage(image, 0, 0, side, side, 0, 0, THUMBNAIL_PX, THUMBNAIL_PX);
  };
  createImageBitmap(file).then(draw, () => canvas.remove());
  return canvas;
}

/** Uploads the files, and returns the prompt that names them and holds the images. It is safe to repeat. */
export async function promptWith(sessionId, text, attachments) {
  const files = attachments.filter(({ inline }) => !inline).map(({ file }) => file);
  for (const file of files) await upload(sessionId, file);
  const mention = files.length > 0 && `Attached, in your working folder:${files.map(({ name }) => `\n- ${name}`).join("")}`;
  const words = [text, mention].filter(Boolean).join("\n\n");
  const images = await Promise.all(attachments.filter(({ inline }) => inline).map(({ file }) => imageBlock(file)));
  return images.length ? [...(words ? [{ type: "text", text: words }] : []), ...images] : words;
}

async function upload(sessionId, file) {
  const address = path`v1/sessions/${sessionId}/files/${file.name}`;
  const signal = AbortSignal.timeout(UPLOAD_PATIENCE_MS);
  // To fetch, a file that has gone or is a folder looks like a server that does not answer.
  await file.slice(0, 1).arrayBuffer().catch(() => Promise.reject(unreadable(file)));
  const present = await send("GET", address, { signal }).catch((error) => {
    if (error.problem?.code !== "file_not_found") throw error;
  });
  if (!present) await send("PUT", address, { body: file, signal });
  else if (!(await sameContent(file, await present.blob()))) {
    throw new Error(`The workspace already has another “${file.name}”. Attach yours under a new name.`);
  }
}

const unreadable = (file) => new Error(`“${file.name}” could not be read. Attach it again.`);
const sameContent = async (a, b) => a.size === b.size && (await base64Of(a)) === (await base64Of(b));

async function imageBlock(file) {
  return { type: "image", mimeType: file.type, data: await base64Of(file) };
}

function base64Of(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(unreadable(blob));
    reader.readAsDataURL(blob);
  });
}
