// A message list and an input, for the two clients whose packages have none.
import { PAUSED } from "./Pause.jsx";

export const Messages = ({ children }) => (
  <div className="from-bottom">
    <div className="messages">{children}</div>
  </div>
);

export function Composer({ paused, running, send, stop }) {
  function submit(event) {
    event.preventDefault();
    if (running) return;
    send(new FormData(event.target).get("text"));
    event.target.reset();
  }
  return (
    <form className="composer" onSubmit={submit}>
      <input name="text" placeholder={paused ? PAUSED : "Message"} disabled={paused} autoComplete="off" required />
      {running ? (
        <button key="stop" type="button" onClick={stop}>
          Stop
        </button>
      ) : (
        <button className="primary" disabled={paused}>
          Send
        </button>
      )}
    </form>
  );
}
