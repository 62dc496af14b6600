import type { Command } from 'commander';
import type { EnrolmentKey } from '#api';
import { formatLabels, formatQuotas } from '../../support/format.js';
import { type ApiOptions, apiCommand, connect } from '../api-command.js';
import { type ThresholdOptions, thresholdFields, withThresholds } from '../field-options.js';
import { parseBytes, parseNumber } from '../options.js';
import { ago, type Columns, show, showFields, showTable } from '../output.js';

const COLUMNS: Columns<EnrolmentKey> = {
  Id: (key) => key.id,
  Name: (key) => key.name,
  Labels: (key) => formatLabels(key.labels),
  Agents: (key) => formatQuotas(key).agents,
  Data: (key) => formatQuotas(key).bytes,
  Full: (key) => key.fullAt && `since ${ago(key.fullAt)}`,
  Revoked: (key) => key.revokedAt && ago(key.revokedAt),
};

type Quotas = Partial<Pick<EnrolmentKey, 'maxAgents' | 'maxBytes'>>;

function withQuotas(command: Command): Command {
  return command
    .option('--max-agents <count>', 'how many of its agents may exist (250000 for a new key)', parseNumber)
    .option('--max-bytes <size>', 'for their ids, names and labels (32MB for a new key)', parseBytes);
}

function quotasOf({ maxAgents, maxBytes }: Quotas): Quotas {
  return { maxAgents, maxBytes };
}

export function addEnrolmentKeyCommands(program: Command): void {
  const keys = program.command('enrolment-keys').description('let a fleet register itself');

  withQuotas(
    withThresholds(
      apiCommand(keys, 'add <name>', 'create a key', 'enrolment-keys add workers --label pool=workers'),
    ),
  )
    .option('--key <key>', 'a key that your scripts already use, instead of a new one')
    .action(async (name: string, options: ApiOptions & ThresholdOptions & Quotas & { key?: string }) => {
      const api = await connect(options);
      const created = await api.call('POST', '/projects/{project}/enrolment-keys', {
        body: { name, key: options.key, ...thresholdFields(options), ...quotasOf(options) },
      });
      show(
        options,
        created,
        `Key  ${created.key}\n\nIt is shown only once. Each agent pings ${created.pingUrl}/<its id>?create=1`,
      );
    });

  apiCommand(keys, 'list', 'list keys, with their use of their quotas', 'enrolment-keys list').action(
    async (options: ApiOptions) => {
      const api = await connect(options);
      showTable(options, await api.list('/projects/{project}/enrolment-keys'), COLUMNS, 'No enrolment keys.');
    },
  );

  withQuotas(
    apiCommand(
      keys,
      'set <id>',
      "change a key's quotas",
      'enrolment-keys set ek_4f0c1e9ab27d55e0 --max-bytes 64MB',
    ),
  ).action(async (id: string, options: ApiOptions & Quotas) => {
    const api = await connect(options);
    const body = quotasOf(options);
    showFields(
      options,
      await api.call('PATCH', '/projects/{project}/enrolment-keys/{id}', { id, body }),
      COLUMNS,
    );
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
