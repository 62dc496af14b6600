import { z } from 'zod';
import { Refusal } from '../support/errors.js';

type Path = PropertyKey[];

const MAX_SHOWN = 50;
/** Checking stops here, because a file can have millions of faults. */
const MAX_COUNTED = 1000;
const MAX_LINE_LENGTH = 1000;

const TYPE_NAMES: Record<string, string> = {
  string: 'text; put a number, true or false in quotes',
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
  return issue.input === undefined
    ? 'is required'
    : `must be ${TYPE_NAMES[issue.expected] ?? issue.expected}`;
}

/** Gathers all that is wrong with a file, each as `agents[2].timeout: reason`. */
export class Faults {
  readonly #found: string[] = [];

  add(path: Path, reason: string): void {
    this.addLine(`${z.core.toDotPath(path).slice(0, 300) || 'body'}: ${reason}`);
  }

  /** Throws once there are too many to go on. */
  addLine(fault: string): void {
    if (this.#found.push(fault.slice(0, MAX_LINE_LENGTH)) >= MAX_COUNTED) this.throwIfAny();
  }

  parse<Value>(path: Path, schema: z.ZodType<Value>, given: unknown): Value | undefined {
    const parsed = schema.safeParse(given, { error: wordIssue });
    for (const issue of parsed.error?.issues ?? []) {
      const at = [...path, ...issue.path];
      if (issue.code === 'unrecognized_keys')
        for (const key of issue.keys) this.add([...at, key], issue.message);
      else
        this.add(at, issue.code === 'invalid_key' ? `this name ${issue.issues[0]?.message}` : issue.message);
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
