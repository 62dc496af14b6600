import { z } from 'zod';
import { line } from '../support/fields.js';

export type Labels = Record<string, string>;

const MAX_LABELS = 64;

const LabelName = line(100).regex(/^[^\s=,]+$/, 'must not be empty or contain a space, "=" or ","');

export const Labels = z
  .preprocess(
    (labels: Labels, context) => {
      // Zod would drop this name without a word, and a selector that lost it would match everything.
      if (Object.hasOwn(Object(labels), '__proto__')) context.addIssue('must not use the name __proto__');
      return labels;
    },
    z.record(LabelName, line(256)),
  )
  .refine((labels) => Object.keys(labels).length <= MAX_LABELS, `must have at most ${MAX_LABELS} labels`);

/** For answers, which need no checking. */
export const ShownLabels = z.record(z.string(), z.string());

/** Labels as a query string or a command line gives them: `zone=b`, once or several times. */
export const LabelPairs = z
  .union([z.string(), z.array(z.string())])
  .transform((given, context) => {
    const labels = new Map<string, string>();
    for (const pair of [given].flat()) {
      const [name = '', ...rest] = pair.split('=');
      if (rest.length === 0) context.addIssue('must look like name=value');
      else if (labels.has(name)) context.addIssue('must not give one name twice');
      labels.set(name, rest.join('='));
    }
    return Object.fromEntries(labels);
  })
  .pipe(Labels);

export function matchesSelector(labels: Labels, selector: Labels): boolean {
  return Object.entries(selector).every(([name, value]) => labels[name] === value);
}

export function sharedLabels(ours: Labels, theirs: Labels): Labels {
  return Object.fromEntries(Object.entries(ours).filter(([name, value]) => theirs[name] === value));
}

/** Each label as a selector of its own. */
export function eachLabel(labels: Labels): Labels[] {
  return Object.entries(labels).map(([name, value]) => ({ [name]: value }));
}
