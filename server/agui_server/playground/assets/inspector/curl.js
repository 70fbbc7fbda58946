// A run's request as a command for a POSIX shell.

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** Characters that a terminal may act on, or that hide or reorder text. JSON.stringify has escaped those below 0x20. */
const INVISIBLE = /[\u007f-\u009f\u00ad\u061c\u200b-\u200f\u2028-\u202e\u2060-\u2069\ufeff]/g;

const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/**
 * The body is one line of a quoted here-document: the shell expands nothing in it, it cannot end the document early,
 * and it may be longer than an argument can. The key is left to an environment variable.
 */
export function asCurl({ path, body }, { withKey }) {
  const parts = [
    `curl -N ${quoted(new URL(path, location.origin + location.pathname).href)}`,
    ...(withKey ? ['-H "Authorization: Bearer $AGUI_API_KEY"'] : []),
    ...(body ? ["-H 'Content-Type: application/json'", "--data-binary @- <<'JSON'"] : []),
  ];
  return `${parts.join(" \\\n  ")}\n${body ? `${body.replace(INVISIBLE, escaped)}\nJSON\n` : ""}`;
}
