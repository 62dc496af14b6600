import type { Command } from 'commander';
import type { Verification } from '../../audit/verify.js';
import { Refusal } from '../../support/errors.js';
import { DataFolder, randomSecret } from '../data-folder.js';
import { type OutputOptions, print, show, showProgress } from '../output.js';

async function verify(checkpoint?: string): Promise<Verification> {
  const [{ verifyAudit }, { storageSettings }, { withStorage }] = await Promise.all([
    import('../../audit/verify.js'),
    import('../settings.js'),
    import('../storage.js'),
  ]);
  const onProgress = (checked: number, total: number): void =>
    showProgress(`Checked ${checked} of ${total} rows`);
  const result = await withStorage(storageSettings(process.env), ({ db, keyring }) =>
    verifyAudit(db, keyring, { checkpoint, onProgress }),
  );
  showProgress('');
  if (!result.ok) process.exitCode = 1;
  return result;
}

function describe(result: Verification): string {
  if (!result.ok)
    return `The audit log does not verify. The first bad row is ${result.firstBadRow}: ${result.reason}.`;
  return `The audit log is intact: ${result.rows} rows${result.prunedRows > 0 ? `, after ${result.prunedRows} pruned` : ''}.`;
}

async function rotateKey(): Promise<void> {
  const { dataDir, secret } = (await import('../settings.js')).storageSettings(process.env);
  const folder = new DataFolder(dataDir);
  const secrets = folder.read('secret');
  if (secret || secrets.length === 0) {
    throw new Refusal(
      'invalid',
      'The secret is not kept in the data folder. Move STILLHERE_SECRET to STILLHERE_PREVIOUS_SECRETS, set a new one and restart.',
    );
  }
  folder.replace('secret', [randomSecret(), ...secrets]);
  print(
    `Added a new secret to ${folder.pathOf('secret')}. Back that file up, and restart the server to use it.`,
  );
}

export function addAuditCommands(program: Command): void {
  const audit = program
    .command('audit')
    .description('check the audit log; needs the database and the secret');

  audit
    .command('verify')
    .description('check every row, and exit with 1 if one is bad')
    .option('--checkpoint <line>', 'also check that the log still contains this checkpoint')
    .option('--json', 'print JSON')
    .addHelpText('after', '\nExample:\n  stillhere audit verify --checkpoint "$(cat checkpoint.txt)"')
    .action(async (options: OutputOptions & { checkpoint?: string }) => {
      const result = await verify(options.checkpoint);
      show(options, result, describe(result));
    });

  audit
    .command('checkpoint')
    .description('verify, then print a line to keep elsewhere, with which a rollback is caught')
    .addHelpText('after', '\nExample:\n  stillhere audit checkpoint > checkpoint.txt')
    .action(async () => {
      const result = await verify();
      if (!result.ok) throw new Refusal('conflict', describe(result));
      print(result.checkpoint);
    });

  audit
    .command('rotate-key')
    .description("add a new secret to the data folder's, for use from the next start")
    .addHelpText('after', '\nExample:\n  stillhere audit rotate-key')
    .action(rotateKey);
}
