// Loaded into a server with `--import`. It is killed with all but the last table made.
import { DefaultQueryCompiler } from 'kysely';

// oxlint-disable-next-line typescript/unbound-method -- it is called with its own `this` below
const { compileQuery } = DefaultQueryCompiler.prototype;

DefaultQueryCompiler.prototype.compileQuery = function (...args) {
  const query = compileQuery.apply(this, args);
  if (query.sql.includes('create table stillhere_attempts')) process.kill(process.pid, 'SIGKILL');
  return query;
};
