import type { Command } from 'commander';
import type { EnrolmentKey } from '#api';
import { formatLabels } from '../../support/format.js';
import { type ApiOptions, apiCommand, connect } from '../api-command.js';
import { type ThresholdOptions, thresholdFields, withThresholds } from '../field-options.js';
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
      const api = await connect(options);
      const created = await api.call('POST', '/projects/{project}/enrolment-keys', {
        body: { name, key: options.key, ...thresholdFields(options) },
      });
      show(
        options,
        created,
        `Key  ${created.key}\n\nIt is shown only once. Each agent pings ${created.pingUrl}/<its id>?create=1`,
      );
    });

  apiCommand(keys, 'list', 'list keys', 'enrolment-keys list').action(async (options: ApiOptions) => {
    const api = await connect(options);
    showTable(options, await api.list('/projects/{project}/enrolment-keys'), COLUMNS, 'No enrolment keys.');
  });

  apiCommand(
    keys,
    'revoke <id>',
    'revoke a key; its agents can no longer send heartbeats with it',
    'enrolment-keys revoke ek_4f0c1e9ab27d55e0',
  ).action(async (id: string, options: ApiOptions) => {
    await (await connect(options)).call('DELETE', '/projects/{project}/enrolment-keys/{id}', { id });
    show(options, { id, revoked: true }, `Revoked ${id}.`);
  });
}
