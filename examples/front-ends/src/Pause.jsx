// One card for a pause, in any of the chats. `answer` takes AG-UI's `{status, payload}`.
import { useEffect } from "react";
import { pause, threadWhen } from "./session.js";

export const PAUSED = "Answer the question above first";
const resolved = (payload) => ({ status: "resolved", payload });

export function Pause({ interrupt: { message, metadata, responseSchema }, input = metadata?.input, answer, restore }) {
  const approval = metadata?.["agui:approval"];
  const waiting = approval?.canAnswer === false;
  function submit(event) {
    event.preventDefault();
    const fields = Object.fromEntries(new FormData(event.target));
    if (!approval) return answer(resolved(fields));
    const amount = Number(fields.amount);
    // An edit replaces all the arguments.
    answer(resolved({ approved: true, ...(amount !== input.amount && { editedArgs: { ...input, amount } }) }));
  }
  return (
    <form className="card" onSubmit={submit}>
      <strong>{message}</strong>
      {waiting ? (
        <WaitForManager then={restore} />
      ) : approval ? (
        <>
          <label>
            Amount <input name="amount" type="number" min="1" defaultValue={input.amount} required />
          </label>
          <button className="primary">Approve</button>
          <button type="button" onClick={() => answer(resolved({ approved: false }))}>
            Deny
          </button>
        </>
      ) : (
        <>
          {Object.entries(responseSchema.properties).map(([name, field]) => (
            <Field key={name} name={name} {...field} />
          ))}
          <button className="primary">Submit</button>
        </>
      )}
      <button type="button" onClick={() => answer({ status: "cancelled" })}>
        Cancel
      </button>
    </form>
  );
}

function Field({ name, title, enum: choices }) {
  const options = choices?.map((choice) => <option key={choice}>{choice}</option>);
  return (
    <label>
      {title ?? name} {options ? <select name={name}>{options}</select> : <input name={name} required />}
    </label>
  );
}

function WaitForManager({ then }) {
  useEffect(() => {
    const leaving = new AbortController();
    const isDecided = (thread) => !thread.activeRun && !thread.interrupts.some(isForManager);
    const retry = () => leaving.signal.aborted || pause(1000).then(watch);
    const watch = () => threadWhen(isDecided, leaving.signal).then(then, retry);
    watch();
    return () => leaving.abort();
  }, []);
  return <span className="waiting">Waiting for a manager…</span>;
}

const isForManager = (interrupt) => interrupt.metadata?.["agui:approval"]?.canAnswer === false;
