/** Passes a user's input to the API unchecked. The server validates it, and its refusal names the field. */
// oxlint-disable-next-line typescript/no-unnecessary-type-parameters -- The caller names the type.
export function unchecked<Expected>(typed: unknown): Expected {
  // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- The server checks the value.
  return typed as Expected;
}
