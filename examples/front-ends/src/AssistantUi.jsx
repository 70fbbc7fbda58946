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
import { AGENT, headers, loadThread, stopRun, threadId, useLoaded } from "./session.js";

/** HttpAgent cannot join a run that is under way. This shows its text, and then the stored thread has the rest. */
async function* follow({ runId }, signal, restore) {
  const response = await fetch(`${AGENT}?runId=${encodeURIComponent(runId)}`, { headers, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let [text, unread] = ["", ""];
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (unread + chunk.value).split("\n");
    unread = lines.pop();
    const events = lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5)));
    for (const { type, delta } of events) if (type === "TEXT_MESSAGE_CONTENT") text += delta;
    yield { content: [{ type: "text", text }] };
  }
  restore();
}

/** The runtime finds open pauses in the metadata of the last assistant message. */
function historyOf(thread, restore) {
  const { messages = [], interrupts = [], state, activeRun } = thread ?? {};
  const last = messages.findLast(({ role }) => role === "assistant");
  const metadata = { ...last?.metadata, custom: { agui: { interrupts } } };
  const marked = messages.map((item) => (item === last && interrupts.length ? { ...item, metadata } : item));
  const stored = ExportedMessageRepository.fromArray(fromAgUiMessages(marked));
  return {
    load: async () => ({ ...stored, state, unstable_resume: Boolean(activeRun) }),
    resume: ({ abortSignal }) => follow(activeRun, abortSignal, restore),
    append: async () => {}, // the server stores each run
  };
}

const Message = (role) => () => (
  <MessagePrimitive.Root className={role}>
    <MessagePrimitive.Parts />
  </MessagePrimitive.Root>
);
const components = { UserMessage: Message("user"), AssistantMessage: Message("assistant") };

function Thread({ restore }) {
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
      </ThreadPrimitive.Viewport>
      <ComposerPrimitive.Root className="composer">
        <ComposerPrimitive.Input placeholder={paused ? PAUSED : "Message"} disabled={paused} />
        <ThreadPrimitive.If running={false}>
          <ComposerPrimitive.Send className="primary">Send</ComposerPrimitive.Send>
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
  const [history] = useState(() => historyOf(thread, restore));
  const runtime = useAgUiRuntime({ agent, onError: recover, adapters: { history } });
  return (
    <AssistantRuntimeProvider runtime={runtime}>
      <Thread restore={restore} />
    </AssistantRuntimeProvider>
  );
}

export default function App(props) {
  const thread = useLoaded(loadThread);
  return thread !== undefined && <Chat thread={thread} {...props} />;
}
