import { formatDuration, toMs } from '../support/time.js';

export interface OutputOptions {
  json?: boolean;
}

export type Columns<Item> = Record<string, (item: Item) => string | number | null | undefined>;

export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

export function warn(message: string): void {
  process.stderr.write(`stillhere: ${message}\n`);
}

/** Prints the value as JSON, or else as text for a person. */
export function show(options: OutputOptions, value: unknown, text: string): void {
  print(options.json ? JSON.stringify(value, null, 2) : text);
}

function align(rows: string[][]): string {
  const widths: number[] = [];
  for (const row of rows)
    for (const [at, cell] of row.entries()) widths[at] = Math.max(widths[at] ?? 0, cell.length);
  return rows
    .map((row) =>
      row
        .map((cell, at) => cell.padEnd(widths[at] ?? 0))
        .join('  ')
        .trimEnd(),
    )
    .join('\n');
}

function cellOf(value: string | number | null | undefined): string {
  return String(value ?? '') || '-';
}

export function showTable<Item>(
  options: OutputOptions,
  items: Item[],
  columns: Columns<Item>,
  whenEmpty: string,
): void {
  const headings = Object.keys(columns).map((heading) => heading.toUpperCase());
  const rows = items.map((item) => Object.values(columns).map((cell) => cellOf(cell(item))));
  show(options, items, items.length === 0 ? whenEmpty : align([headings, ...rows]));
}

export function showFields<Item>(options: OutputOptions, item: Item, fields: Columns<Item>): void {
  show(options, item, align(Object.entries(fields).map(([name, cell]) => [name, cellOf(cell(item))])));
}

export function duration(seconds: number | null): string | null {
  return seconds === null ? null : formatDuration(toMs(seconds));
}

export function ago(timestamp: string | null): string {
  return timestamp ? `${formatDuration(Date.now() - Date.parse(timestamp))} ago` : 'never';
}

/** Rewrites one line of a terminal, and writes nothing to a file or a pipe. */
export function showProgress(text: string): void {
  if (process.stderr.isTTY) process.stderr.write(`\r\u001B[K${text}`);
}
