import { useState } from "react";

function ApprovalButtons({ item }) {
  const { originalArgs } = item;
  const [amount, setAmount] = useState(originalArgs.amount);
  const approve = () => {
    const editedArgs = { ...originalArgs, amount: Number(amount) }; // an edit replaces all the arguments
    item.resolveInterrupt(true, editedArgs.amount === originalArgs.amount ? undefined : { editedArgs });
  };
  return (
    <>
      <label>
        Amount <input type="number" value={amount} onChange={(event) => setAmount(event.target.value)} />
      </label>
      <button onClick={approve}>Approve</button>
      <button onClick={() => item.resolveInterrupt(false)}>Deny</button>
    </>
  );
}

/** One open interrupt. The client resumes the run by itself, once each of them has an answer. */
export function Pause({ item }) {
  return (
    <fieldset disabled={item.status === "staged" || item.status === "submitting"}>
      <p>{item.message}</p>
      {item.errors.map(({ message }) => (
        <p key={message} role="alert">
          {message}
        </p>
      ))}
      {item.kind === "server-tool-approval" && <ApprovalButtons item={item} />}
      <button onClick={() => item.cancel()}>Cancel</button>
    </fieldset>
  );
}
