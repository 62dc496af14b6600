import type { Command } from 'commander';
import type { Silence, SilencePreview } from '#api';
import { Refusal } from '../../support/errors.js';
import { formatCount, formatLabels, labelPairs } from '../../support/format.js';
import { type ApiOptions, apiCommand, connect } from '../api-command.js';
import { describeSchedule, type ScheduleOptions, scheduleOf, withSchedule } from '../field-options.js';
import { collectPair, type Pairs, parseSeconds } from '../options.js';
import { type Columns, show, showTable } from '../output.js';

interface AddOptions extends ApiOptions, ScheduleOptions {
  label?: Pairs;
  all?: boolean;
  for: number;
  from?: string;
  dryRun?: boolean;
}

const COLUMNS: Columns<Silence> = {
  Id: (silence) => silence.id,
  State: (silence) => silence.state,
  Agents: (silence) => formatLabels(silence.selector) || 'all',
  From: (silence) => silence.window?.startsAt,
  Until: (silence) => silence.window?.endsAt,
  Repeats: describeSchedule,
  By: (silence) => silence.createdBy,
  Reason: (silence) => silence.reason,
};

function describePreview({ count, sample }: SilencePreview): string {
  if (count === 0) return 'It matches no agent at the moment.';
  return `It matches ${formatCount(count)}: ${sample.join(', ')}${count > sample.length ? ' and more' : ''}.`;
}

export function addSilenceCommands(program: Command): void {
  const silences = program.command('silences').description('hold back pages during maintenance');

  withSchedule(
    apiCommand(
      silences,
      'add <reason>',
      'add a silence',
      'silences add "Kernel upgrade" --label zone=b --for 2h',
    ),
    'repeat it at these times',
  )
    .requiredOption('--for <duration>', 'how long it lasts', parseSeconds)
    .option('--label <name=value>', 'only agents with this label; repeat it for several', collectPair)
    .option('--all', 'every agent of the project')
    .option('--from <time>', 'when it starts, such as 2030-01-01T03:00:00Z (default: now)')
    .option('--dry-run', 'only say which agents it matches')
    .action(async (reason: string, options: AddOptions) => {
      if (!options.label === !options.all) throw new Refusal('invalid', 'Give either --label or --all.');
      const api = await connect(options);
      const preview = await api.call('GET', '/projects/{project}/silences/preview', {
        query: { label: labelPairs(options.label) },
      });
      if (options.dryRun) return show(options, preview, describePreview(preview));
      const silence = await api.call('POST', '/projects/{project}/silences', {
        body: {
          reason,
          selector: options.label ?? {},
          durationSeconds: options.for,
          startsAt: options.from,
          schedule: scheduleOf(options),
        },
      });
      show(
        options,
        silence,
        `Added ${silence.id}, until ${silence.window?.endsAt}. ${describePreview(preview)}`,
      );
    });

  apiCommand(silences, 'list', 'list current and coming silences', 'silences list').action(
    async (options: ApiOptions) => {
      const api = await connect(options);
      showTable(options, await api.list('/projects/{project}/silences'), COLUMNS, 'No silences.');
    },
  );

  apiCommand(silences, 'end <id>', 'end a silence now', 'silences end sil_4f0c1e9ab27d55e0').action(
    async (id: string, options: ApiOptions) => {
      const api = await connect(options);
      show(options, await api.call('DELETE', '/projects/{project}/silences/{id}', { id }), `Ended ${id}.`);
    },
  );
}
