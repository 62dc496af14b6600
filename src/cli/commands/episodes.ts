import type { Command } from 'commander';
import type { Episode } from '../../detection/episodes/episodes.js';
import type { Incident } from '../../paging/incidents/incidents.js';
import { formatDuration, toMs } from '../../support/time.js';
import { type ApiOptions, apiCommand, connect, parseNumber } from '../options.js';
import { ago, type Columns, show, showTable } from '../output.js';

const COLUMNS: Columns<Episode> = {
  Id: (episode) => episode.id,
  Agent: (episode) => episode.agentId,
  State: ({ endReason, heldBy }) =>
    (endReason ? `ended (${endReason})` : 'open') + (heldBy ? `, held by ${heldBy}` : ''),
  Reason: (episode) => episode.reason,
  Since: (episode) => episode.since,
  Confirmed: (episode) => ago(episode.openedAt),
  Lasted: ({ durationSeconds }) => durationSeconds && formatDuration(toMs(durationSeconds)),
};

const INCIDENT_COLUMNS: Columns<Incident> = {
  Id: (incident) => incident.id,
  What: (incident) => incident.title,
  'Still down': (incident) => incident.openCount,
  Confirmed: (incident) => ago(incident.openedAt),
  'Acknowledged by': (incident) => incident.acknowledgedBy,
};

export function addEpisodeCommands(program: Command): void {
  apiCommand(
    program,
    'incidents',
    'list outages, with agents that fell silent together as one',
    'incidents --open',
  )
    .option('--open', 'only those that have not ended')
    .option('--limit <count>', 'at most this many', parseNumber)
    .action(async (options: ApiOptions & { open?: boolean; limit?: number }) => {
      const items = await (await connect(options)).list<Incident>(
        ['incidents'],
        {
          state: options.open ? 'open' : undefined,
        },
        options.limit,
      );
      showTable(options, items, INCIDENT_COLUMNS, 'No incidents.');
    });

  apiCommand(
    program,
    'ack <id>',
    'acknowledge an incident or an episode, which stops its reminders',
    'ack inc_1_o65x9kw0',
  ).action(async (id: string, options: ApiOptions) => {
    const result = await (await connect(options)).call('POST', [
      id.startsWith('ep_') ? 'episodes' : 'incidents',
      id,
      'acknowledge',
    ]);
    show(options, result, () => `Acknowledged ${id}.`);
  });

  apiCommand(program, 'episodes', 'list confirmed outages, newest first', 'episodes --open')
    .option('--open', 'only those that have not ended')
    .option('--agent <id>', 'only those of this agent')
    .option('--limit <count>', 'at most this many', parseNumber)
    .action(async (options: ApiOptions & { open?: boolean; agent?: string; limit?: number }) => {
      const query = { state: options.open ? 'open' : undefined, agentId: options.agent };
      showTable(
        options,
        await (await connect(options)).list<Episode>(['episodes'], query, options.limit),
        COLUMNS,
        'No episodes.',
      );
    });
}
