import { Suspense, lazy, useCallback, useRef, useState } from "react";
import { createRoot } from "react-dom/client";
import { Inbox } from "./Inbox.jsx";
import { loadThread, pause, signIn, signOut, user } from "./session.js";
import "./style.css";

const APPS = {
  copilotkit: ["CopilotKit", lazy(() => import("./CopilotKit.jsx"))],
  "assistant-ui": ["assistant-ui", lazy(() => import("./AssistantUi.jsx"))],
  tanstack: ["TanStack AI", lazy(() => import("./TanStack.jsx"))],
  "ai-sdk": ["AI SDK", lazy(() => import("./AiSdk.jsx"))],
};
const asked = new URLSearchParams(location.search).get("app");
const current = Object.hasOwn(APPS, asked) ? asked : "copilotkit";
const Chat = APPS[current][1];

/** The server has the truth. When a page may have fallen behind it, the chat starts again from the stored thread. */
function RestoringChat() {
  const [loads, setLoads] = useState(0);
  const [notice, setNotice] = useState();
  const restore = useCallback(() => setLoads((count) => count + 1), []);
  const restoredAt = useRef();
  const recover = useCallback(async (error) => {
    const isOffline = [error, error.cause].some((it) => it?.name === "TypeError");
    setNotice(isOffline ? "The connection was lost. Reconnecting…" : error.message);
    let thread;
    while ((thread = await loadThread().catch(() => "offline")) === "offline") await pause(1000);
    if (isOffline) setNotice("Reconnected. If your last message or answer does not show, it did not arrive.");
    // Once for each version, since loading the thread may be what failed.
    if (isOffline || thread?.version !== restoredAt.current) restore();
    restoredAt.current = thread?.version;
  }, []);
  return (
    <main onSubmitCapture={() => setNotice()} onInput={() => setNotice()}>
      {notice && <p role="status">{notice}</p>}
      <Suspense>
        <Chat key={loads} restore={restore} recover={recover} />
      </Suspense>
    </main>
  );
}

function SignIn() {
  return (
    <main className="card sign-in">
      <h2>Sign in</h2>
      <p>Open a second tab to be both at once.</p>
      <button className="primary" onClick={() => signIn("customer")}>
        As the customer
      </button>
      <button onClick={() => signIn("manager")}>As the manager</button>
    </main>
  );
}

createRoot(document.getElementById("root")).render(
  <>
    <header>
      <h1>Support desk</h1>
      <nav>
        {Object.entries(APPS).map(([id, [label]]) => (
          <a key={id} href={`?app=${id}`} aria-current={id === current}>
            {label}
          </a>
        ))}
      </nav>
      {user && <button onClick={signOut}>Sign out {user.name}</button>}
    </header>
    {!user ? <SignIn /> : user.name === "manager" ? <Inbox /> : <RestoringChat />}
  </>,
);
