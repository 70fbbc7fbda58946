import { useChat } from "@ai-sdk/react";
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from "ai";
import { useEffect, useState } from "react";
import { Composer, Messages } from "./Plain.jsx";
import { Pause } from "./Pause.jsx";
import { AGENT, api, headers, stopRun, threadId, useLoaded } from "./session.js";

const transport = new DefaultChatTransport({ api: `${AGENT}/ai-sdk`, headers });

/** The SDK's answer is a yes or no with a reason. A reason that is a JSON object carries the rest. */
function response({ id, descriptor }, { status, payload }) {
  if (status === "cancelled") return { id, approved: false, reason: JSON.stringify({ cancelled: true }) };
  const isApproval = descriptor.metadata?.["agui:approval"];
  const { approved, ...rest } = isApproval ? payload : { approved: true, answer: payload };
  return { id, approved, reason: Object.keys(rest).length ? JSON.stringify(rest) : undefined };
}

function Chat({ stored, activeRun, restore, recover }) {
  const chat = useChat({
    id: threadId,
    transport,
    messages: stored,
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
    onError: recover,
  });
  // As `resume: true`, but a turn that ended before it was rejoined is in neither reply, and needs another load.
  const [rejoined, setRejoined] = useState(false);
  useEffect(() => void chat.resumeStream().then(() => setRejoined(true)), []);
  const missed = activeRun && rejoined && chat.status === "ready" && chat.messages.length === stored.length;
  useEffect(() => void (missed && restore()), [missed]);
  const open = chat.messages.at(-1)?.parts.filter((part) => part.state === "approval-requested") ?? [];
  const running = chat.status === "submitted" || chat.status === "streaming";
  return (
    <>
      <Messages>
        {chat.messages.map(({ id, role, parts }) => (
          <div key={id} className={role}>
            {parts.map((part, index) => part.type === "text" && <p key={index}>{part.text}</p>)}
          </div>
        ))}
        {open.map(({ approval, input }) => {
          const answer = (entry) => chat.addToolApprovalResponse(response(approval, entry));
          return <Pause key={approval.id} interrupt={approval.descriptor} {...{ input, answer, restore }} />;
        })}
      </Messages>
      <Composer paused={open.length > 0} running={running} send={(text) => chat.sendMessage({ text })} stop={stopRun} />
    </>
  );
}

export default function App(props) {
  const thread = useLoaded(() => api(`${AGENT}/ai-sdk/${encodeURIComponent(threadId)}`));
  return thread !== undefined && <Chat stored={thread?.messages ?? []} activeRun={thread?.activeRun} {...props} />;
}
