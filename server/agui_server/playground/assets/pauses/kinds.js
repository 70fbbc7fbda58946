// What each kind of pause asks for. A kind gives its `title`, `body` and `choices`, and a `blame` for the server's
// faults, which returns false if no field is to blame. A choice's `payload` may throw `Invalid`.

import { h } from "../dom.js";
import { same } from "../json.js";
import { difference, valueView } from "../values.js";
import { schemaForm } from "./fields.js";
import { readAll } from "./invalid.js";

const WHERE = { thread: " in this chat", caller: ", in any chat" };

function blameOn(form, path, message) {
  form?.blame(path, message);
  return Boolean(form);
}

/** The schemas of the values that go with an approval and with a denial. */
function payloadSchemas(schema) {
  const approve = schema.then?.properties?.payload;
  return { approve, deny: approve ? schema.else?.properties?.payload : schema.properties?.payload };
}

function approval({ responseSchema: root = {}, metadata }, locked) {
  const { editable, remember, defaults } = metadata["agui:approval"] ?? {};
  const input = defaults ? { ...metadata.input, ...defaults } : (metadata.input ?? {});
  const form = (schema, options) => !locked && schema ? schemaForm({ schema, root, ...options }) : undefined;
  const schemas = payloadSchemas(root);
  const edit = form(root.properties?.editedArgs, { value: input, label: "Arguments", title: "Arguments", editable });
  const approve = form(schemas.approve, { label: "Value", title: "To approve" });
  const deny = form(schemas.deny, { label: "Value", title: "If you deny", required: false });
  const reason = h("input.reason", { "aria-label": "Reason", placeholder: "Reason, if you deny", autocomplete: "off" });
  const always = !locked && remember && h("input", { type: "checkbox" });

  // The card's heading was written for the arguments as they came, so an edit is spelt out.
  const change = h("div.edit");
  const showChange = () => {
    const values = edit.peek();
    const label = h("span.label", {}, "Your edit");
    change.replaceChildren(...(same(values, input) ? [] : [label, difference(input, values)]));
  };
  edit?.element.addEventListener("input", showChange);

  let lastPayload = null;
  const approved = () => {
    lastPayload = approve;
    return readAll([() => edit?.read() ?? input, () => approve?.read()], ([values, payload]) => ({
      approved: true,
      editedArgs: same(values, input) ? undefined : values,
      payload,
      remember: always?.checked || undefined,
    }));
  };
  const denied = () => {
    lastPayload = deny;
    return { approved: false, reason: reason.value.trim() || undefined, payload: deny?.read() };
  };
  const hasArguments = Object.keys(input).length || Object.keys(root.properties?.editedArgs?.properties ?? {}).length;
  return {
    title: "Approval",
    body: [
      hasArguments && (edit?.element ?? valueView(input)),
      change,
      approve?.element,
      deny?.element,
      always && h("label.check", {}, always, `Do not ask me again about this tool${WHERE[remember] ?? ""}`),
    ],
    choices: [
      { label: "Approve", chosen: "Approved", payload: approved },
      { label: "Deny", chosen: "Denied", payload: denied },
    ],
    beside: reason,
    blame({ code, path, message }) {
      if (code === "invalid-edited-args") return blameOn(edit, path, message);
      return path[0] === "payload" && blameOn(lastPayload, path.slice(1), message);
    },
  };
}

function limit() {
  return {
    title: "Limit reached",
    body: [],
    choices: [
      { label: "Continue", chosen: "Continued", payload: () => ({ approved: true }) },
      { label: "Stop here", chosen: "Stopped", payload: () => ({ approved: false }) },
    ],
    blame: () => false,
  };
}

function withAnswer(title, schema, ...before) {
  const form = schemaForm({ schema, label: "Answer" });
  return {
    title,
    body: [...before, form.element],
    // A payload cannot be null; an absent one says the same.
    choices: [{ label: "Submit", chosen: "Answered", payload: () => form.read() ?? undefined, onEnter: true }],
    blame: ({ code, path, message }) => code.startsWith("invalid-") && blameOn(form, path, message),
  };
}

function question({ responseSchema, metadata, message }) {
  const request = metadata["agui:request"] ?? metadata.langgraph?.raw ?? metadata.input;
  const details = Object.entries(typeof request === "object" ? (request ?? {}) : {}).filter(
    ([, value]) => value !== message,
  );
  return withAnswer("Question", responseSchema, details.length > 0 && valueView(Object.fromEntries(details)));
}

function unbound({ id: _, message: __, ...fields }) {
  const why = "It has no binding that this page understands, so nothing is guessed. Answer in JSON, or cancel.";
  return withAnswer("Unbound interrupt", undefined, h("p.hint", {}, why), valueView(fields));
}

export function describe(interrupt, binding, locked) {
  if (!binding) return unbound(interrupt);
  if (binding.kind === "tool-approval") return approval(interrupt, locked);
  return binding.kind === "limit" ? limit() : question(interrupt);
}
