import type { Command } from 'commander';
import type { Pool } from '#api';
import { formatLabels } from '../../support/format.js';
import { type ApiOptions, addRemoveCommand, apiCommand, connect } from '../api-command.js';
import { collectPair, type Pairs, parseNumber, parseSeconds } from '../options.js';
import { type Columns, show, showTable } from '../output.js';

interface AddOptions extends ApiOptions {
  label: Pairs;
  min?: number;
  minShare?: number;
  grace?: number;
  pageMembers?: boolean;
}

const COLUMNS: Columns<Pool> = {
  Name: (pool) => pool.name,
  State: (pool) => pool.state,
  Alive: (pool) => `${pool.alive} of ${pool.members}`,
  Minimum: ({ minCount, minShare }) =>
    [minCount ?? [], minShare === null ? [] : `${+(minShare * 100).toFixed(2)}%`].flat().join(' and '),
  Members: (pool) => formatLabels(pool.selector),
};

export function addPoolCommands(program: Command): void {
  const pools = program
    .command('pools')
    .description('page when too few of a group are alive, rather than for each');

  apiCommand(pools, 'add <name>', 'add a pool', 'pools add workers --label pool=workers --min 10')
    .requiredOption('--label <name=value>', 'its members have this label; repeat it for several', collectPair)
    .option('--min <count>', 'the fewest that must be alive', parseNumber)
    .option('--min-share <share>', 'the least share that must be alive, such as 0.8', parseNumber)
    .option(
      '--grace <duration>',
      "how long it may stay below that (default: the server's grace)",
      parseSeconds,
    )
    .option('--page-members', 'have a silent member page by itself too')
    .action(async (name: string, options: AddOptions) => {
      const { label: selector, min: minCount, minShare, grace: graceSeconds, pageMembers } = options;
      const api = await connect(options);
      const pool = await api.call('POST', '/projects/{project}/pools', {
        body: { name, selector, minCount, minShare, graceSeconds, pageMembers },
      });
      show(options, pool, `Added ${name}. It can page once it has first reached its minimum.`);
    });

  apiCommand(pools, 'list', 'list pools', 'pools list').action(async (options: ApiOptions) => {
    showTable(
      options,
      await (await connect(options)).list('/projects/{project}/pools'),
      COLUMNS,
      'No pools.',
    );
  });

  addRemoveCommand(pools, 'pool', 'remove a pool; its members then page by themselves', 'workers');
}
