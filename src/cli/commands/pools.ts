import { type Command, Option } from 'commander';
import type { Pool, PoolChanges } from '#api';
import { formatLabels } from '../../support/format.js';
import { type ApiOptions, addRemoveCommand, apiCommand, connect } from '../api-command.js';
import { collectPair, nullIfNegated, type Pairs, parseNumber, parseSeconds } from '../options.js';
import { type Columns, duration, show, showFields, showTable } from '../output.js';

/** Commander gives false for an option's `--no-` form. */
interface FieldOptions extends ApiOptions {
  min?: number | false;
  minShare?: number | false;
  expected?: number | false;
  grace?: number | false;
  stable?: number | false;
  poolLabel?: Pairs | false;
  pageMembers?: boolean;
}

const COLUMNS: Columns<Pool> = {
  Name: (pool) => pool.name,
  State: (pool) => pool.state,
  // A pool that is filling may have no size yet.
  Alive: ({ alive, effective }) => (effective.expected > 0 ? `${alive} of ${effective.expected}` : alive),
  Needed: (pool) => pool.effective.needed,
  Minimum: ({ minCount, minShare }) =>
    [minCount ?? [], minShare === null ? [] : `${+(minShare * 100).toFixed(2)}%`].flat().join(' and '),
  Size: (pool) => (pool.expected === null ? 'learnt' : 'set'),
  Members: (pool) => formatLabels(pool.selector),
};

const DETAILS: Columns<Pool> = {
  ...COLUMNS,
  Grace: (pool) => duration(pool.graceSeconds) ?? "the server's",
  Stable: (pool) => duration(pool.stableSeconds) ?? 'its grace',
  Labels: (pool) => formatLabels(pool.labels),
  Pages: (pool) => (pool.pageMembers ? 'pool and members' : 'pool only'),
};

function selectorOption(): Option {
  return new Option('--label <name=value>', 'its members have this label; repeat it for several').argParser(
    collectPair,
  );
}

function withFields(command: Command): Command {
  return command
    .option('--min <count>', 'the fewest that must be alive', parseNumber)
    .option('--min-share <share>', 'the least share of its size that must be alive, such as 0.8', parseNumber)
    .option('--expected <count>', 'its size (default: learnt from its members)', parseNumber)
    .option(
      '--grace <duration>',
      "how long it may stay below its minimum (default: the server's grace)",
      parseSeconds,
    )
    .option(
      '--stable <duration>',
      'tell people that it is back only once it has been healthy this long (default: its grace)',
      parseSeconds,
    )
    .option(
      '--pool-label <name=value>',
      'a label of the pool itself, for subscriptions and silences; repeat it for several',
      collectPair,
    )
    .option('--page-members', 'have a silent member page by itself too');
}

function fieldsOf(options: FieldOptions): PoolChanges {
  return {
    minCount: nullIfNegated(options.min),
    minShare: nullIfNegated(options.minShare),
    expected: nullIfNegated(options.expected),
    graceSeconds: nullIfNegated(options.grace),
    stableSeconds: nullIfNegated(options.stable),
    labels: options.poolLabel === false ? {} : options.poolLabel,
    pageMembers: options.pageMembers,
  };
}

async function addPool(name: string, options: FieldOptions & { label: Pairs }): Promise<void> {
  const api = await connect(options);
  const pool = await api.call('POST', '/projects/{project}/pools', {
    body: { ...fieldsOf(options), name, selector: options.label },
  });
  show(options, pool, `Added ${name}. It can page once it has first reached its minimum.`);
}

async function setPool(
  nameOrId: string,
  options: FieldOptions & { name?: string; label?: Pairs },
): Promise<void> {
  const api = await connect(options);
  const { id } = await api.find('/projects/{project}/pools', 'pool', nameOrId);
  const body = { ...fieldsOf(options), name: options.name, selector: options.label };
  showFields(options, await api.call('PATCH', '/projects/{project}/pools/{id}', { id, body }), DETAILS);
}

export function addPoolCommands(program: Command): void {
  const pools = program
    .command('pools')
    .description('page when too few of a group are alive, rather than for each');

  withFields(
    apiCommand(
      pools,
      'add <name>',
      'add a pool',
      'pools add workers --label pool=workers --min 10',
    ).addOption(selectorOption().makeOptionMandatory()),
  ).action(addPool);

  withFields(
    apiCommand(
      pools,
      'set <name>',
      'change a pool; what is left out stays, and labels are replaced as a whole',
      'pools set workers --expected 40',
    )
      .option('--name <name>', 'a new name')
      .addOption(selectorOption()),
  )
    .option('--no-min', 'go by --min-share alone')
    .option('--no-min-share', 'go by --min alone')
    .option('--no-expected', 'go back to the learnt size')
    .option('--no-grace', "go back to the server's grace")
    .option('--no-stable', 'go back to a stable period as long as its grace')
    .option('--no-pool-label', "remove the pool's own labels")
    .option('--no-page-members', 'have only the pool page')
    .action(setPool);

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
