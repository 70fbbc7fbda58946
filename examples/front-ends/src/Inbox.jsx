import { useEffect, useState } from "react";
import { Pause } from "./Pause.jsx";
import { AGENT, api } from "./session.js";

/** What waits for the manager. */
export function Inbox() {
  const [items, setItems] = useState([]);
  const [error, setError] = useState();
  const fail = ({ message }) => setError(message);
  const load = () => api(`${AGENT}/interrupts`).then(({ interrupts }) => setItems(interrupts), fail);
  useEffect(() => {
    load();
    const timer = setInterval(load, 1000);
    return () => clearInterval(timer);
  }, []);
  const answer = (id, body) => api(`${AGENT}/interrupts/${id}`, { body }).then(load, fail);
  return (
    <main className="messages">
      {error && <p role="alert">{error}</p>}
      {items.length === 0 && <p>Nothing is waiting for you.</p>}
      {items.map((item) => (
        <Pause key={item.id} interrupt={item} answer={(body) => answer(item.id, body)} />
      ))}
    </main>
  );
}
