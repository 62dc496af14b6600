import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { readDuration } from '../support/durations.js';
import { DAY, HOUR, MINUTE, SECOND, toMs, toSeconds } from '../support/time.js';

export type Fields = Record<string, unknown>;

const Duration = z
  .union([z.number(), z.string(), z.null()], 'must be a duration, such as 90s, 5m, 1h 30m or 2 days')
  .transform((given, context): unknown => {
    const duration = typeof given === 'string' ? readDuration(given) : { seconds: given };
    if ('fault' in duration) return context.addIssue(duration.fault);
    // Rounded as it will be stored, or it would differ on every run.
    return toSeconds(toMs(duration.seconds));
  });

/** The API's `timeoutSeconds: 90` is a file's `timeout: 90s`. */
function nameInFile(name: string): string {
  return name.replace(/Seconds$/, '');
}

function asDuration(seconds: z.ZodType): z.ZodType {
  const duration = Duration.pipe(seconds).describe(
    `A duration, such as 90s or 5m. ${seconds.description ?? ''}`.trim(),
  );
  return seconds.safeParse(undefined).success ? duration.optional() : duration;
}

/** Reads a file's form of one of the API's objects, and gives the API's. */
export function withDurations<Schema extends z.ZodObject<Record<string, z.ZodType>>>(
  schema: Schema,
): z.ZodType<z.output<Schema>> {
  const fields = Object.entries(schema.shape);
  const apiNames = new Map(fields.map(([name]) => [nameInFile(name), name]));
  const shape = fields.map(([name, field]): [string, z.ZodType] =>
    apiNames.has(name) ? [name, field] : [nameInFile(name), asDuration(field)],
  );
  return z.strictObject(Object.fromEntries(shape)).transform((given) => {
    const renamed = Object.entries(given).map(([name, value]) => [apiNames.get(name), value]);
    // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- each field has passed its own schema
    return Object.fromEntries(renamed) as z.output<Schema>;
  });
}

const UNITS = Object.entries({ d: DAY, h: HOUR, m: MINUTE, s: SECOND });

function exactDuration(seconds: number): string {
  const ms = toMs(seconds);
  if (ms === 0) return '0s';
  const [unit, size] = UNITS.find(([, unitMs]) => ms % unitMs === 0) ?? ['ms', 1];
  return `${ms / size}${unit}`;
}

/** The way back from `withDurations`. Fields that are empty or at their defaults are left out. */
export function toFileFields(item: Fields, defaults: Fields): Fields {
  const fields: Fields = {};
  for (const [name, value] of Object.entries(item)) {
    if (value === null || value === undefined || isDeepStrictEqual(value, defaults[name])) continue;
    if (typeof value === 'number' && name !== nameInFile(name))
      fields[nameInFile(name)] = exactDuration(value);
    else fields[name] = value;
  }
  return fields;
}
