import { z } from 'zod';
import { Refusal } from '../support/errors.js';
import { plainIssues } from '../support/fields.js';

type Path = PropertyKey[];

const MAX_SHOWN = 50;
/** Checking stops here, because a file can have millions of faults. */
const MAX_COUNTED = 1000;
const MAX_LINE_LENGTH = 1000;

const TYPE_NAMES: Record<string, string> = {
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list; an empty one is []',
  object: 'a map of names and values',
  record: 'a map of names and values',
};

/** Words an issue for someone who writes YAML. It never repeats the value, which may be a secret. */
function wordIssue(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'unrecognized_keys' && issue.inst instanceof z.ZodObject)
    return `is not a field here; the fields are ${Object.keys(issue.inst.shape).join(', ')}`;
  if (issue.code !== 'invalid_type') return undefined;
  const { input, expected } = issue;
  const wanted = `must be ${TYPE_NAMES[expected] ?? expected}`;
  if (input === undefined) return 'is required';
  if (input === null && expected !== 'array') return `is empty, and ${wanted}`;
  if (expected !== 'string')
    return typeof input === 'string' && /^([\d.]+|true|false)$/.test(input)
      ? `${wanted}, without quotes`
      : wanted;
  if (typeof input !== 'object') return `${wanted}; put a number, true or false in quotes`;
  return Array.isArray(input)
    ? 'must be one value, and is a list'
    : `${wanted}, and is a map; put text with { or ": " in quotes`;
}

/** People know an entry by its id or name, and not by its place in a long list. */
function labelOf(entry: unknown): string {
  const { id, name }: Record<string, unknown> = Object(entry);
  const label = [id, name].find((each) => typeof each === 'string' && each !== '');
  return label === undefined ? '' : ` (in ${JSON.stringify(label).slice(0, 210)})`;
}

/** Gathers all that is wrong with a file, each as `agents[2].timeout: reason`. */
export class Faults {
  /** What is allowed, but has no effect. */
  readonly warnings: string[] = [];
  readonly #found: string[] = [];

  add(path: Path, reason: string): void {
    this.addLine(`${z.core.toDotPath(path).slice(0, 300) || 'body'}: ${reason}`);
  }

  warn(path: Path, reason: string): void {
    if (this.warnings.length < MAX_SHOWN) this.warnings.push(`${z.core.toDotPath(path)}: ${reason}`);
  }

  /** Throws once there are too many to go on. */
  addLine(fault: string): void {
    if (this.#found.push(fault.slice(0, MAX_LINE_LENGTH)) >= MAX_COUNTED) this.throwIfAny();
  }

  parse<Value>(path: Path, schema: z.ZodType<Value>, given: unknown): Value | undefined {
    const parsed = schema.safeParse(given, { error: wordIssue });
    for (const issue of plainIssues(parsed.error?.issues ?? [])) {
      const at = [...path, ...issue.path];
      const reason = issue.code === 'invalid_key' ? `this name ${issue.issues[0]?.message}` : issue.message;
      const places = issue.code === 'unrecognized_keys' ? issue.keys.map((key) => [...at, key]) : [at];
      for (const place of places) this.add(place, reason + labelOf(given));
    }
    return parsed.data;
  }

  /** Runs one of the stores' own checks, whose refusals read `field: reason`. */
  check(path: Path, check: () => unknown): void {
    try {
      check();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.addLine(`${z.core.toDotPath(path)}.${error.message}`);
    }
  }

  throwIfAny(): void {
    const { length } = this.#found;
    if (length === 0) return;
    const lines = this.#found.slice(0, MAX_SHOWN);
    if (length > MAX_SHOWN)
      lines.push(`and ${length < MAX_COUNTED ? '' : 'at least '}${length - MAX_SHOWN} more`);
    throw new Refusal('invalid', lines.join('\n'));
  }
}
