import { z } from 'zod';
import { Refusal } from '../support/errors.js';
import { line } from '../support/fields.js';

export const MAX_PAGE_SIZE = 1000;

export const PageQuery = z.object({
  limit: z.coerce.number<number | string>().int().min(1).max(MAX_PAGE_SIZE).default(100),
  cursor: line(2000).optional(),
});
export type PageQuery = z.output<typeof PageQuery>;

export interface Page<Item> {
  items: Item[];
  nextCursor: string | null;
}

function decode<Position>(cursor: string, position: z.ZodType<Position>): Position {
  const text = Buffer.from(cursor, 'base64url').toString();
  const parsed = position.safeParse(text);
  if (parsed.success && encode(text) === cursor) return parsed.data;
  throw new Refusal('invalid', 'cursor: must be the nextCursor of an earlier page of this list');
}

function encode(position: string): string {
  return Buffer.from(position).toString('base64url');
}

/** Where a list in ascending order of a text column resumes. */
export function afterText({ cursor }: PageQuery): string {
  return cursor ? decode(cursor, line(1000)) : '';
}

/** Where a newest-first list resumes. */
export function beforeSeq({ cursor }: PageQuery): number {
  return cursor ? decode(cursor, z.coerce.number().int()) : Number.MAX_SAFE_INTEGER;
}

/**
 * Makes a page of the rows that the select gives, or that a function gives up to a count. It reads one
 * row more than asked for, to learn whether another page follows. The cursor is the last row's `position`.
 */
export async function readPage<Row, Item>(
  select: { limit(count: number): { execute(): Promise<Row[]> } } | ((count: number) => Promise<Row[]>),
  { limit }: PageQuery,
  position: keyof Row,
  toItem: (row: Row) => Item,
): Promise<Page<Item>> {
  const rows = await (typeof select === 'function' ? select(limit + 1) : select.limit(limit + 1).execute());
  const last = rows.length > limit ? rows[limit - 1] : undefined;
  return {
    items: rows.slice(0, limit).map(toItem),
    nextCursor: last ? encode(String(last[position])) : null,
  };
}
