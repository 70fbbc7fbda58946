// A form that cannot be read as it stands.

export class Invalid extends Error {
  /** `typed` is what there is so far, so that a switch to JSON loses none of it. */
  constructor(message, typed) {
    super(message);
    this.typed = typed;
  }
}

/** Runs every reader before it gives up, so that all faults show at once. `assemble` is given their values. */
export function readAll(readers, assemble) {
  let failed = false;
  const values = readers.map((read) => {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof Invalid)) throw error;
      failed = true;
      return error.typed;
    }
  });
  if (failed) throw new Invalid("", assemble(values));
  return assemble(values);
}
