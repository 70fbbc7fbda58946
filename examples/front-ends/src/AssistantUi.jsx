import { HttpAgent } from "@ag-ui/client";
import {
  AssistantRuntimeProvider,
  ComposerPrimitive,
  ExportedMessageRepository,
  MessagePrimitive,
  ThreadPrimitive,
} from "@assistant-ui/react";
import {
  fromAgUiMessages,
  useAgUiInterrupts,
  useAgUiRuntime,
  useAgUiSubmitInterruptResponses,
} from "@assistant-ui/react-ag-ui";
import { useState } from "react";
import { PAUSED, Pause } from "./Pause.jsx";
import { AGENT, headers, loadThread, stopRun, threadId, threadWhen, useLoaded } from "./session.js";

/** The runtime finds open pauses in the metadata of the last assistant message. */
function historyOf(thread) {
  const { messages = [], interrupts = [], state } = thread ?? {};
  const last = messages.findLast(({ role }) => role === "assistant");
  const metadata = { ...last?.metadata, custom: { agui: { interrupts } } };
  const marked = messages.map((item) => (item === last && interrupts.length ? { ...item, metadata } : item));
  const load = async () => ({ ...ExportedMessageRepository.fromArray(fromAgUiMessages(marked)), state });
  return { load, append: async () => {} }; // the server stores each run
}

const Message = (role) => () => (
  <MessagePrimitive.Root className={role}>
    <MessagePrimitive.Parts />
  </MessagePrimitive.Root>
);
const components = { UserMessage: Message("user"), AssistantMessage: Message("assistant") };

function Thread({ restore, error, busy }) {
  const interrupts = useAgUiInterrupts();
  const submit = useAgUiSubmitInterruptResponses();
  const [answers] = useState(new Map());
  function answer(interruptId, entry) {
    answers.set(interruptId, { interruptId, ...entry });
    const all = interrupts.map(({ id }) => answers.get(id));
    if (all.every(Boolean)) submit(all).catch(() => {}); // onError has it
  }
  const paused = interrupts.length > 0;
  return (
    <>
      <ThreadPrimitive.Viewport className="messages">
        <ThreadPrimitive.Messages components={components} />
        {interrupts.map((item) => (
          <Pause key={item.id} interrupt={item} answer={(entry) => answer(item.id, entry)} restore={restore} />
        ))}
        {error && <p role="alert">{error}</p>}
      </ThreadPrimitive.Viewport>
      <ComposerPrimitive.Root className="composer">
        <ComposerPrimitive.Input placeholder={paused ? PAUSED : "Message"} disabled={paused || busy} />
        <ThreadPrimitive.If running={false}>
          {busy ? (
            <button type="button" onClick={stopRun}>
              Stop
            </button>
          ) : (
            <ComposerPrimitive.Send className="primary">Send</ComposerPrimitive.Send>
          )}
        </ThreadPrimitive.If>
        <ThreadPrimitive.If running>
          <ComposerPrimitive.Cancel onClick={stopRun}>Stop</ComposerPrimitive.Cancel>
        </ThreadPrimitive.If>
      </ComposerPrimitive.Root>
    </>
  );
}

function Chat({ thread, restore, recover }) {
  const [agent] = useState(() => new HttpAgent({ url: AGENT, headers, threadId }));
  const [history] = useState(() => historyOf(thread));
  const [error, setError] = useState();
  const onError = (error) => (error.name === "TypeError" ? recover() : setError(error.message));
  const runtime = useAgUiRuntime({ agent, onError, adapters: { history } });
  // HttpAgent cannot join a run that is under way, so its reply shows when it has ended.
  useLoaded(async () => thread?.activeRun && threadWhen((stored) => !stored.activeRun).then(restore, recover));
  return (
    <AssistantRuntimeProvider runtime={runtime}>
      <Thread restore={restore} error={error} busy={Boolean(thread?.activeRun)} />
    </AssistantRuntimeProvider>
  );
}

export default function App(props) {
  const thread = useLoaded(loadThread);
  return thread !== undefined && <Chat thread={thread} {...props} />;
}
