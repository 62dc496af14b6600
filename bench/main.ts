import { createDatabase, startPostgres } from '../test/support/postgres.js';
import { benchDriver } from './driver.js';

const postgres = await startPostgres([]);
try {
  await benchDriver((await createDatabase(postgres.url)).url);
} finally {
  await postgres.destroy();
}
