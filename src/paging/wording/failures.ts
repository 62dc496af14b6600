import { distinct, groupBy, pluck } from '../../support/collections.js';

export interface Failure {
  name: string;
  detail: string | null;
}

/** Fits in the smallest message that any channel takes, beside the other lines. */
const MAX_CHARACTERS = 2000;
const MAX_LINES = 18;

/** The first of the failures, as many as one message can name. The rest wait for the next. */
export function failuresThatFit<Each extends Failure>(failures: Each[]): Each[] {
  const details = new Set<string | null>();
  let characters = 0;
  const firstOver = failures.findIndex(({ name, detail }) => {
    characters += name.length + 2 + (details.has(detail) ? 0 : (detail?.length ?? 0) + 10);
    return details.add(detail).size > MAX_LINES || characters > MAX_CHARACTERS;
  });
  return firstOver === -1 ? failures : failures.slice(0, Math.max(1, firstOver));
}

/** Every failure by name, with a line for each different detail. */
export function failureLines(failures: Failure[]): string[] {
  return [...groupBy(failures, ({ detail }) => detail)].map(
    ([detail, alike]) =>
      `${distinct(pluck(alike, 'name')).join(', ')} failed${detail === null ? '.' : `: ${detail}`}`,
  );
}
