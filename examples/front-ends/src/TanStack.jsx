import { fetchServerSentEvents, useChat } from "@tanstack/ai-react";
import { Composer, Messages } from "./Plain.jsx";
import { Pause } from "./Pause.jsx";
import { AGENT, headers, threadId } from "./session.js";

function answer(item, { status, payload }) {
  if (status === "cancelled") item.cancel();
  else if (item.kind === "generic") item.resolveInterrupt(payload);
  else item.resolveInterrupt(payload.approved, { editedArgs: payload.editedArgs });
}

const connection = fetchServerSentEvents(AGENT, { headers, cancelUrl: `${AGENT}/cancel` });
const isOffline = (error) => error instanceof TypeError || error?.cause instanceof TypeError;

export default function App({ restore, recover }) {
  const onError = (error) => isOffline(error) && recover();
  const chat = useChat({ connection, threadId, persistence: true, onError });
  return (
    <>
      <Messages>
        {chat.messages.map(({ id, role, parts }) => (
          <div key={id} className={role}>
            {parts.map((part, index) => part.type === "text" && <p key={index}>{part.content}</p>)}
          </div>
        ))}
        {chat.interrupts.map((item) => (
          <Pause key={item.id} interrupt={item} answer={(entry) => answer(item, entry)} restore={restore} />
        ))}
        {chat.error && <p role="alert">{chat.error.message}</p>}
      </Messages>
      <Composer paused={chat.interrupts.length > 0} running={chat.isLoading} send={chat.sendMessage} stop={chat.stop} />
    </>
  );
}
