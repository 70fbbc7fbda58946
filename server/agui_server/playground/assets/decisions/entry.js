// A decision in words: who decided what, and what came of it.

import { badge, h } from "../dom.js";
import { tryParse } from "../json.js";
import { ago } from "../time.js";
import { difference, oneLine, textOrJsonView } from "../values.js";

const OUTCOMES = {
  running: ["running", "busy"],
  ran: ["ran", "good"],
  failed: ["failed", "bad"],
  "not-run": ["did not run", "plain"],
  unknown: ["outcome unknown", "wait"],
};
const CAUSES = {
  "moved-on": ": its chat went on",
  "rolled-back": ": its chat was rolled back",
  deleted: ": its chat was deleted",
};

/** With no authentication, everyone is this one caller. */
export const isNamed = (id) => Boolean(id) && id !== "anonymous";

const by = (...ids) => (ids.some(isNamed) ? ` by ${ids.join(", ")}` : "");

function verdict({ via, cause, decidedBy }, answer) {
  if (answer.status === "expired") return "Expired with no answer";
  if (answer.status === "closed") return `Closed with no answer${CAUSES[cause] ?? ""}`;
  if (answer.status === "cancelled") return `Cancelled${by(answer.cancelledBy ?? decidedBy)}`;
  if (answer.approved === false) return `Denied${by(answer.deniedBy ?? decidedBy)}`;
  if (answer.approved !== true) return `Answered${by(decidedBy)}`;
  const approvers = by(...(answer.approvedBy?.length ? answer.approvedBy : [decidedBy]));
  if (via === "grant") return `Approved${approvers} earlier, and remembered`;
  return `Approved${approvers}`;
}

/** The arguments that were decided on, if they were not the model's. Unless they were approved, only a vote has them. */
const editOf = ({ approved, payload, votes }) =>
  (approved ? payload : votes?.findLast((vote) => vote.edited)?.payload)?.editedArgs;

export function verdictView(entry, answer) {
  const isApproval = answer.approved !== undefined;
  const { reason, payload } = isApproval ? (answer.payload ?? {}) : { payload: answer.payload };
  const editedArgs = editOf(answer);
  const editor = (answer.edited || answer.editedBy) && `Edited${by(answer.editedBy ?? entry.decidedBy)}. `;
  const proposed = editedArgs && tryParse(answer.arguments);
  const earlier = answer.votes?.filter((vote) => vote.approved && (vote.void || !answer.approved)).map((vote) => vote.by);
  return h(
    "div.verdict",
    {},
    h("p", {}, editor, verdict(entry, answer), reason && [": ", h("q", {}, reason)]),
    proposed && difference(proposed, editedArgs),
    payload !== undefined && h("div.value", {}, oneLine(payload)),
    earlier?.length > 0 && h("p.hint", {}, `Earlier approvals, which did not count: ${earlier.join(", ")}`),
  );
}

function answerView(entry, answer) {
  const outcome = OUTCOMES[answer.outcome];
  const edited = JSON.stringify(editOf(answer));
  return h(
    "div.answer",
    {},
    h("div.heading", {}, h("code", {}, answer.toolName ?? "question"), outcome && badge(...outcome)),
    answer.arguments && textOrJsonView(edited ?? answer.arguments),
    verdictView(entry, answer),
  );
}

export function decisionView(entry) {
  const asked = isNamed(entry.requester) && h("span", {}, "Asked by ", h("strong", {}, entry.requester));
  return h(
    "article.decision",
    {},
    h("header", {}, asked, ago(entry.decidedAt)),
    entry.answers.map((answer) => answerView(entry, answer)),
    entry.erased && h("p.hint", {}, "The details went when its chat was deleted or rolled back."),
  );
}
