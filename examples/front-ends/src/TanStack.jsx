import { fetchServerSentEvents, useChat } from "@tanstack/ai-react";
import { TextPart, createChatUI } from "@tanstack/ai-react/ui";
import { Composer, Messages } from "./Plain.jsx";
import { Pause } from "./Pause.jsx";
import { AGENT, headers, threadId } from "./session.js";

// The kit is headless: it lays out messages and their parts with the components that it is given.
const UI = createChatUI(
  {},
  {
    components: {
      message: ({ message, Parts }) => (
        <div className={message.role}>
          <Parts />
        </div>
      ),
    },
    partsComponents: { text: ({ part }) => <TextPart content={part.content} />, fallback: () => null },
    toolsComponents: { refund: () => null, credit: () => null, book_delivery: () => null },
  },
);

function answer(item, { status, payload }) {
  if (status === "cancelled") item.cancel();
  else if (item.kind === "generic") item.resolveInterrupt(payload);
  else item.resolveInterrupt(payload.approved, { editedArgs: payload.editedArgs });
}

const connection = fetchServerSentEvents(AGENT, { headers, cancelUrl: `${AGENT}/cancel` });

export default function App({ restore, recover }) {
  const chat = useChat({ connection, threadId, persistence: true, onError: recover });
  return (
    <UI.Provider chat={chat}>
      <Messages>
        <UI.Messages />
        {chat.interrupts.map((item) => (
          <Pause key={item.id} interrupt={item} answer={(entry) => answer(item, entry)} restore={restore} />
        ))}
      </Messages>
      <Composer paused={chat.interrupts.length > 0} running={chat.isLoading} send={chat.sendMessage} stop={chat.stop} />
    </UI.Provider>
  );
}
