import { readdirSync, readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { DIRECTORY, migrate } from '../../src/db/migrate.js';
import { tableNames } from '../../src/db/migrations/migration.js';
import { engineFor, openDatabase } from '../../src/db/open.js';

const SOURCES = readdirSync('src', { recursive: true, encoding: 'utf8' })
  .filter((path) => path.endsWith('.ts') && !path.startsWith('db/migrations/'))
  .map((path) => ({ path, folder: path.split('/')[0], text: readFileSync(`src/${path}`, 'utf8') }));

/** A write through Kysely, through a `Store` or `Drafts`, or in plain SQL. */
const WRITE =
  /(?:(?:insertInto|updateTable|deleteFrom|new Store|new Drafts<.*>)\(\s*'|insert into |update |delete from )((?:agent|stillhere_)\w*)/g;

it('lets only the folder that declares a table write to it', async () => {
  const owners = new Map<string, string>();
  for (const { folder, text } of SOURCES) {
    const declared = /interface Schema \{\n([\s\S]*?)\n *\}\n/.exec(text)?.[1] ?? '';
    for (const [, table] of declared.matchAll(/^ +(\w+): /gm)) owners.set(table, folder);
  }
  const db = await openDatabase(await engineFor('memory:'), [DIRECTORY]);
  await migrate(db);
  const tables = (await tableNames(db)).filter((name) => !name.startsWith('sqlite_'));
  await db.close();
  expect([...owners.keys()].toSorted()).toEqual(tables.toSorted());

  const writes = SOURCES.flatMap(({ path, folder, text }) =>
    [...text.matchAll(WRITE)].map(([, table]) => ({ path, folder, table })),
  );
  expect(new Set(writes.map(({ folder }) => folder))).toEqual(new Set(owners.values()));
  expect(writes.filter(({ folder, table }) => owners.get(table) !== folder)).toEqual([]);
});
