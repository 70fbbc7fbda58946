import { fetchServerSentEvents, useChat } from "@tanstack/ai-react";
import { Pause } from "./Pause.jsx";

const connection = fetchServerSentEvents("/agents/demo");
const threadId = crypto.randomUUID();

function Part({ part }) {
  if (part.type === "text") return <p>{part.content}</p>;
  if (part.type !== "tool-call") return null;
  return (
    <code>
      {part.name} {part.arguments}
    </code>
  );
}

export function App() {
  const { messages, interrupts, sendMessage, isLoading, error } = useChat({ connection, threadId });
  return (
    <main>
      <h1>Support desk</h1>
      {messages.map(({ id, role, parts }) => (
        <div key={id} className={role}>
          {parts.map((part, index) => (
            <Part key={index} part={part} />
          ))}
        </div>
      ))}
      {interrupts.map((item) => (
        <Pause key={item.id} item={item} />
      ))}
      {error && interrupts.length === 0 && <p role="alert">{error.message}</p>}
      <form action={(form) => void sendMessage(form.get("text"))}>
        <input name="text" aria-label="Message" placeholder="Refund order A1" autoComplete="off" required autoFocus />
        {/* The client refuses a new message while a pause is open. */}
        <button disabled={isLoading || interrupts.length > 0}>Send</button>
      </form>
    </main>
  );
}
