// Files in a message: reading them into parts, and showing them. A link in a part is never fetched.

import { h, icon } from "../dom.js";
import { nameOf } from "../values.js";

/** Every later request carries them again, a third larger, and the server's limit is 20 MB. */
export const MAX_BYTES = 10 * 1024 * 1024;
const THUMBNAIL_HEIGHT = 240;

export function readAttachment(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.onload = () => {
      const value = reader.result.slice(reader.result.indexOf(",") + 1);
      resolve({
        type: /^(image|audio|video)\//.exec(file.type)?.[1] ?? "document",
        source: { type: "data", value, mimeType: file.type || "application/octet-stream" },
        metadata: { filename: file.name },
      });
    };
    reader.readAsDataURL(file);
  });
}

export const bytesOf = (part) => (part.source?.type === "data" ? part.source.value.length * 0.75 : 0);

/** On a canvas, since the page's policy lets no `img` load from a `data:` address. */
async function draw(canvas, { source }) {
  const bytes = Uint8Array.from(atob(source.value), (character) => character.charCodeAt(0));
  const picture = await createImageBitmap(new Blob([bytes]));
  const scale = Math.min(1, THUMBNAIL_HEIGHT / picture.height, (3 * THUMBNAIL_HEIGHT) / picture.width);
  [canvas.width, canvas.height] = [picture.width, picture.height].map((side) => Math.ceil(side * scale));
  canvas.getContext("2d").drawImage(picture, 0, 0, canvas.width, canvas.height);
  canvas.hidden = false;
}

export function attachmentView(part, ...rest) {
  const canvas = part.type === "image" && bytesOf(part) > 0 && h("canvas", { hidden: true, "aria-hidden": "true" });
  if (canvas) draw(canvas, part).catch(() => {}); // Then only its name shows.
  return h("div.attachment", {}, canvas, h("span", {}, icon("clip"), nameOf(part), ...rest));
}
