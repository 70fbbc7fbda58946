import {
  CopilotChat,
  CopilotChatAssistantMessage,
  CopilotKitProvider,
  useAgent,
  useInterrupt,
} from "@copilotkit/react-core/v2";
import { PAUSED, Pause } from "./Pause.jsx";
import { headers, threadId } from "./session.js";
import "@copilotkit/react-core/v2/styles.css";

// Without the key, the stock renderer keeps a paragraph as it first painted it, in the middle of the stream.
const Markdown = (props) => <CopilotChatAssistantMessage.MarkdownRenderer key={props.content} mode="static" {...props} />;
const messageView = { assistantMessage: { markdownRenderer: Markdown } };

function Chat({ restore }) {
  useInterrupt({
    render: ({ interrupts, resolve, cancel }) =>
      interrupts.map((interrupt) => {
        const answer = ({ status, payload }) =>
          status === "cancelled" ? cancel(interrupt.id) : resolve(payload, interrupt.id);
        return <Pause key={interrupt.id} interrupt={interrupt} answer={answer} restore={restore} />;
      }),
  });
  const disabled = useAgent().agent.pendingInterrupts.length > 0;
  const textArea = { placeholder: disabled ? PAUSED : "Message", disabled };
  return <CopilotChat threadId={threadId} input={{ textArea }} messageView={messageView} />;
}

export default function App({ restore, recover }) {
  const server = { runtimeUrl: "/copilotkit", agentId: "desk", headers };
  return (
    <CopilotKitProvider {...server} onError={({ error }) => recover(error)} enableInspector={false}>
      <Chat restore={restore} />
    </CopilotKitProvider>
  );
}
