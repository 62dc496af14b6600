import { unchecked } from '../../../src/support/unchecked.js';

export type Labels = Record<string, string>;

export function rawOf(form: FormData, name: string): string {
  const value = form.get(name);
  return typeof value === 'string' ? value : '';
}

/** Undefined if the field was left empty. */
export function textOf(form: FormData, name: string): string | undefined {
  return rawOf(form, name).trim() || undefined;
}

/** A field that the API requires. One that holds only spaces is left out, and the server refuses that. */
export function requiredOf(form: FormData, name: string): string {
  return unchecked(textOf(form, name));
}

/** The keys of `options` that are selected or ticked. */
export function choicesOf<Choice extends string>(
  form: FormData,
  name: string,
  options: Record<Choice, string>,
): Choice[] {
  return form.getAll(name).filter((value): value is Choice => typeof value === 'string' && value in options);
}

export function choiceOf<Choice extends string>(
  form: FormData,
  name: string,
  options: Record<Choice, string>,
): Choice {
  const [choice] = choicesOf(form, name, options);
  if (choice === undefined) throw new Error(`Choose a ${name}.`);
  return choice;
}

export function numberOf(form: FormData, name: string): number | undefined {
  const text = textOf(form, name);
  return text === undefined ? undefined : Number(text);
}

/** Reads a `datetime-local` field, which is in the browser's time zone, as an ISO time. */
export function instantOf(form: FormData, name: string): string | undefined {
  const text = textOf(form, name);
  return text && new Date(text).toISOString();
}

function splitLines(text: string): string[] {
  return text
    .split('\n')
    .map((line) => line.trim())
    .filter(Boolean);
}

export function labelsOf(form: FormData, name: string): Labels {
  return parseLabels(rawOf(form, name));
}

/** One `name=value` on each line, since a value may hold spaces and commas. */
export function parseLabels(text: string): Labels {
  const labels = new Map<string, string>();
  for (const line of splitLines(text)) {
    const at = line.indexOf('=');
    if (at < 1) throw new Error(`"${line}" must look like name=value.`);
    const label = line.slice(0, at).trim();
    if (labels.has(label)) throw new Error(`"${label}" is given twice.`);
    labels.set(label, line.slice(at + 1).trim());
  }
  return Object.fromEntries(labels);
}
