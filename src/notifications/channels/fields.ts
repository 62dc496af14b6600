import type { z } from 'zod';

/** Marks a setting that a form should mask. */
export function secret<Schema extends z.ZodType>(schema: Schema, description: string): Schema {
  return schema.meta({ description, writeOnly: true });
}

export function hostOf({ url }: { url: string }): string {
  return new URL(url).host;
}
