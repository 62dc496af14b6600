import type { Command } from 'commander';
import type { EnrolmentKey } from '../../access/enrolment-keys.js';
import { formatLabels } from '../../support/format.js';
import {
  type ApiOptions,
  apiCommand,
  connect,
  type ThresholdOptions,
  thresholdFields,
  withThresholds,
} from '../options.js';
import { ago, type Columns, show, showTable } from '../output.js';

const COLUMNS: Columns<EnrolmentKey> = {
  Id: (key) => key.id,
  Name: (key) => key.name,
  Labels: (key) => formatLabels(key.labels),
  Revoked: (key) => key.revokedAt && ago(key.revokedAt),
};

export function addEnrolmentKeyCommands(program: Command): void {
  const keys = program.command('enrolment-keys').description('let a fleet register itself');

  withThresholds(
    apiCommand(keys, 'add <name>', 'create a key', 'enrolment-keys add workers --label pool=workers'),
  )
    .option('--key <key>', 'a key that your scripts already use, instead of a new one')
    .action(async (name: string, options: ApiOptions & ThresholdOptions & { key?: string }) => {
      const body = { name, key: options.key, ...thresholdFields(options) };
      const created = await (await connect(options)).call<{ key: string; pingUrl: string }>(
        'POST',
        ['enrolment-keys'],
        body,
      );
      show(
        options,
        created,
        () =>
          `Key  ${created.key}\n\nIt is shown only once. Each agent pings ${created.pingUrl}/<its id>?create=1`,
      );
    });

  apiCommand(keys, 'list', 'list keys', 'enrolment-keys list').action(async (options: ApiOptions) => {
    showTable(
      options,
      await (await connect(options)).list<EnrolmentKey>(['enrolment-keys']),
      COLUMNS,
      'No enrolment keys.',
    );
  });

  apiCommand(
    keys,
    'revoke <id>',
    'revoke a key; its agents can no longer beat with it',
    'enrolment-keys revoke ek_4f0c1e9ab27d55e0',
  ).action(async (id: string, options: ApiOptions) => {
    await (await connect(options)).call('DELETE', ['enrolment-keys', id]);
    show(options, { id, revoked: true }, () => `Revoked ${id}.`);
  });
}
