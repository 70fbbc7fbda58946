import { z } from "zod";

/** The zod schema that an app would write for a JSON Schema: objects are plain `z.object`s. */
export function toZod(schema) {
  if (!schema) return undefined;
  const converted = z.fromJSONSchema(schema);
  return converted instanceof z.ZodObject ? z.object(converted.shape) : converted;
}
