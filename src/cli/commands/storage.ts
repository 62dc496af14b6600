import type { Command } from 'commander';

export function addStorageCommands(program: Command): void {
  program
    .command('backup <file>')
    .description('copy the SQLite database to a new file, while the server runs')
    .addHelpText('after', '\nExample:\n  stillhere backup "stillhere-$(date +%F).db"')
    .action(async (file: string) => (await import('../data-transfer.js')).backup(process.env, file));

  program
    .command('restore [file]')
    .description(
      'replace the SQLite database with a backup, or with no file prepare a PostgreSQL database that was restored; stop the server first',
    )
    .addHelpText('after', '\nExample:\n  stillhere restore stillhere-2030-01-01.db')
    .action(async (file: string | undefined) => {
      const { restore, restoreInPlace } = await import('../data-transfer.js');
      return file === undefined ? restoreInPlace(process.env) : restore(process.env, file);
    });

  program
    .command('migrate-data')
    .description('copy everything from SQLite to an empty PostgreSQL database; stop the server first')
    .option('--to <url>', 'the database to fill (default: STILLHERE_DATABASE_URL)')
    .addHelpText(
      'after',
      '\nExample:\n  STILLHERE_DATABASE_URL=postgres://db.example.com/stillhere stillhere migrate-data',
    )
    .action(async ({ to }: { to?: string }) =>
      (await import('../data-transfer.js')).migrateData(process.env, to),
    );
}
