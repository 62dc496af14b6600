import { z } from 'zod';

/** Marks a setting that a form should mask. */
export function asSecret<Schema extends z.ZodType>(schema: Schema, description: string): Schema {
  return schema.meta({ description, writeOnly: true });
}

/** The command line gives every setting as text. */
export function wholeNumber(max: number): z.ZodType<number, number | string> {
  const error = `must be a whole number from 1 to ${max}`;
  return z
    .union([z.number(), z.string()], error)
    .transform(Number)
    .pipe(z.int(error).min(1, error).max(max, error));
}

export function hostOf({ url }: { url: string }): string {
  return new URL(url).host;
}

/** Adds a path to a server's URL, unless it already ends in it. */
export function endpointAt(base: string, path: string): string {
  const url = new URL(base);
  const prefix = url.pathname.replace(/\/$/, '');
  url.pathname = prefix.endsWith(path) ? prefix : prefix + path;
  return url.href;
}
