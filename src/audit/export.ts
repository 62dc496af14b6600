import { Readable } from 'node:stream';
import { stringify } from 'csv-stringify/sync';
import type { Queries } from '../db/database.js';
import { MAX_PAGE_SIZE } from '../db/page.js';
import { yieldToIo } from '../support/async/clock.js';
import { type AuditQuery, listAudit } from './list.js';

const columns = ['seq', 'at', 'actor', 'action', 'target', 'details', 'keyId'];

async function* pages(db: Queries, project: string, filter: Partial<AuditQuery>): AsyncGenerator<string> {
  let cursor: string | undefined;
  do {
    const { items, nextCursor } = await listAudit(db, project, { ...filter, limit: MAX_PAGE_SIZE, cursor });
    // The byte order mark tells a spreadsheet that this is UTF-8, and the escape keeps it from running a cell.
    yield stringify(items, {
      columns,
      header: !cursor,
      bom: !cursor,
      quoted_string: true,
      escape_formulas: true,
    });
    cursor = nextCursor ?? undefined;
    await yieldToIo();
  } while (cursor);
}

/** CSV, newest first. */
export function exportAudit(db: Queries, project: string, filter: Partial<AuditQuery>): Readable {
  return Readable.from(pages(db, project, filter), { objectMode: false });
}
