import type {
  Compilable,
  Expression,
  Insertable,
  Kysely,
  Selectable,
  SelectQueryBuilder,
  SqlBool,
  Updateable,
} from 'kysely';
import { sql } from 'kysely';
import { chunks, indexBy, pluck, single, zip } from '../support/collections.js';
import { nameTaken, notFound } from '../support/errors.js';
import { newId } from '../support/ids.js';
import type { AuditedTransaction, Queries, Transaction } from './database.js';
import { ROWS_PER_STATEMENT } from './database.js';
import type { Page } from './page.js';
import { afterText, type PageQuery, readPage } from './page.js';
import type { Schema } from './schema.js';

type Row<Table extends keyof Schema> = Selectable<Schema[Table]> & { id: string };
type Columns = Record<string, unknown>;
type AnyTables = Record<string, Columns>;

/** Kysely cannot type a query on a table that is a type parameter, so `Store` types what goes in and out instead. */
function untyped({ query }: Queries): Kysely<AnyTables> {
  // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- see above
  return query as unknown as Kysely<AnyTables>;
}

/** The queries that every table with an id and a project shares. A missing id or a taken name is refused. */
export class Store<Table extends keyof Schema> {
  constructor(
    private readonly table: Table & string,
    private readonly noun: string,
    private readonly idPrefix: string,
    /** Rows that fail this cannot be read or locked through the store. */
    private readonly isListed: Expression<SqlBool> = sql`true`,
  ) {}

  /** In order of name. */
  all(db: Queries, project: string): Promise<Row<Table>[]> {
    return this.#run(db, this.#select(db, project).orderBy('name'));
  }

  list<Item>(
    db: Queries,
    project: string,
    page: PageQuery,
    toItem: (row: Row<Table>) => Item,
    order: keyof Row<Table> & string,
  ): Promise<Page<Item>> {
    const select = this.#select(db, project).where(order, '>', afterText(page)).orderBy(order);
    return readPage((count) => this.#run(db, select.limit(count)), page, order, toItem);
  }

  async require(db: Queries, project: string, id: string): Promise<Row<Table>> {
    return single(this.#inOrderOf([id], await this.#run(db, this.#select(db, project).where('id', '=', id))));
  }

  /** Holds the rows until the transaction ends, and gives them in the order of the ids. */
  async lock(tx: AuditedTransaction, ids: string[]): Promise<Row<Table>[]> {
    const select = this.#select(tx, tx.project).where(tx.engine.isAnyOf('id', ids));
    return this.#inOrderOf(ids, await this.#run(tx, select.orderBy('id').modifyEnd(tx.engine.lockRows)));
  }

  /** Locks the row that each change names, and pairs the two. */
  async lockFor<Change extends { id: string }>(
    tx: AuditedTransaction,
    changes: Change[],
  ): Promise<[Row<Table>, Change][]> {
    return zip(await this.lock(tx, pluck(changes, 'id')), changes);
  }

  /** Gives the new rows in the same order. */
  async insert(
    tx: AuditedTransaction,
    rows: Omit<Insertable<Schema[Table]>, 'id' | 'project'>[],
  ): Promise<Row<Table>[]> {
    const values: (Columns & { id: string })[] = rows.map((row) => ({
      ...row,
      id: newId(this.idPrefix),
      project: tx.project,
    }));
    const inserted: Row<Table>[] = [];
    for (const some of chunks(values, ROWS_PER_STATEMENT)) {
      const insert = untyped(tx).insertInto<string>(this.table).values(some).returningAll();
      inserted.push(
        ...(await this.#run(
          tx,
          insert.onConflict((conflict) => conflict.doNothing()),
        )),
      );
    }
    const ids = new Set<string>(pluck(inserted, 'id'));
    const refused = values.find(({ id }) => !ids.has(id));
    if (refused) throw nameTaken(this.noun, String(refused.name));
    return this.#inOrderOf(pluck(values, 'id'), inserted);
  }

  /** Changes one row, which the caller has locked. */
  async update(tx: Transaction, id: string, columns: Updateable<Schema[Table]>): Promise<Row<Table>> {
    // Setting the project to itself keeps the statement valid when nothing else is given.
    const values: Columns = { ...columns, project: sql.ref('project') };
    const update = untyped(tx).updateTable<string>(this.table).set(values).where('id', '=', id);
    try {
      return single(await this.#run(tx, update.returningAll()));
    } catch (error) {
      throw tx.engine.isDuplicate(error) ? nameTaken(this.noun, String(values.name)) : error;
    }
  }

  /** Gives the rows as they were. */
  async delete(tx: AuditedTransaction, ids: string[]): Promise<Row<Table>[]> {
    const rows = await this.lock(tx, ids);
    await untyped(tx).deleteFrom<string>(this.table).where(tx.engine.isAnyOf('id', ids)).execute();
    return rows;
  }

  #select(db: Queries, project: string): SelectQueryBuilder<AnyTables, string, Columns> {
    return untyped(db)
      .selectFrom<string>(this.table)
      .selectAll()
      .where('project', '=', project)
      .where(this.isListed);
  }

  async #run(db: Queries, statement: Compilable): Promise<Row<Table>[]> {
    return (await db.query.executeQuery<Row<Table>>(statement.compile())).rows;
  }

  #inOrderOf(ids: string[], rows: Row<Table>[]): Row<Table>[] {
    const byId = indexBy(rows, ({ id }) => id);
    return ids.map((id) => {
      const row = byId.get(id);
      if (!row) throw notFound(this.noun, id);
      return row;
    });
  }
}
