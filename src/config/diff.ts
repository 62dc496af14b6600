import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { Fields } from './durations.js';

const HIDDEN = '(hidden)';

/** Can be compared, but not printed. */
export class Secret {
  constructor(readonly value: unknown) {}

  toJSON(): string {
    return HIDDEN;
  }
}

/** An address that is not usually secret can still hold a password or a token. */
export function carriesCredentials(address: unknown): boolean {
  // Not parsed, since an endpoint need not be a URL.
  return typeof address === 'string' && /[@?]/.test(address);
}

export const FieldChange = z.object({
  field: z.string(),
  from: z.unknown().optional().describe('Absent for the default.'),
  to: z.unknown().optional().describe('Absent for the default.'),
});
export type FieldChange = z.output<typeof FieldChange>;

function isMap(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Secret);
}

function mapSecrets(value: unknown, replacement: string | undefined): unknown {
  if (value instanceof Secret) return replacement;
  if (Array.isArray(value)) return value.map((inner) => mapSecrets(inner, replacement));
  if (!isMap(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([name, inner]) => [name, mapSecrets(inner, replacement)]),
  );
}

export function withoutSecrets(fields: Fields): unknown {
  return mapSecrets(fields, undefined);
}

export function differences(from: unknown, to: unknown, path: PropertyKey[] = []): FieldChange[] {
  if (isDeepStrictEqual(from, to)) return [];
  if (isMap(from) && isMap(to)) {
    const [before, after] = [new Map(Object.entries(from)), new Map(Object.entries(to))];
    const names = [...new Set([...after.keys(), ...before.keys()])];
    return names.flatMap((name) => differences(before.get(name), after.get(name), [...path, name]));
  }
  if (Array.isArray(from) && Array.isArray(to) && from.length === to.length && to.every(isMap))
    return to.flatMap((inner, at) => differences(from[at], inner, [...path, at]));
  return [{ field: z.core.toDotPath(path), from: mapSecrets(from, HIDDEN), to: mapSecrets(to, HIDDEN) }];
}

/** The fields of `to` that differ from those of `from`. */
export function changedFields<Item extends Fields>(from: Fields, to: Item): Partial<Item> {
  const changed: Partial<Item> = {};
  for (const name in to) if (!isDeepStrictEqual(from[name], to[name])) changed[name] = to[name];
  return changed;
}
