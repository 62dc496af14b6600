import type { Command } from 'commander';
import type { Episode, Incident } from '#api';
import { type ApiOptions, apiCommand, connect } from '../api-command.js';
import { parseNumber } from '../options.js';
import { ago, type Columns, duration, show, showTable } from '../output.js';

const COLUMNS: Columns<Episode> = {
  Id: (episode) => episode.id,
  Agent: (episode) => episode.agentId,
  State: ({ endReason, heldBy, unconfirmed }) =>
    (endReason ? `ended (${endReason})` : 'open') +
    (unconfirmed ? ', unconfirmed' : '') +
    (heldBy ? `, held by ${heldBy}` : ''),
  Reason: (episode) => episode.reason,
  Since: (episode) => episode.since,
  Confirmed: (episode) => ago(episode.openedAt),
  Lasted: (episode) => duration(episode.durationSeconds),
};

const INCIDENT_COLUMNS: Columns<Incident> = {
  Id: (incident) => incident.id,
  State: ({ endedAt }) => (endedAt ? `ended ${ago(endedAt)}` : 'open'),
  What: (incident) => incident.title,
  // An ended incident counts nothing as open, even if something that it held is still missing.
  'Still down': ({ endedAt, openCount, episodeCount }) =>
    endedAt ? null : `${openCount} of ${episodeCount}`,
  Confirmed: (incident) => ago(incident.openedAt),
  'Acknowledged by': (incident) => incident.acknowledgedBy,
};

export function addEpisodeCommands(program: Command): void {
  apiCommand(program, 'incidents', 'list outages, with those that have one cause as one', 'incidents --open')
    .option('--open', 'only those that have not ended')
    .option('--limit <count>', 'at most this many', parseNumber)
    .action(async (options: ApiOptions & { open?: boolean; limit?: number }) => {
      const api = await connect(options);
      const state = options.open ? 'open' : undefined;
      const items = await api.list('/projects/{project}/incidents', { state, limit: options.limit });
      showTable(options, items, INCIDENT_COLUMNS, 'No incidents.');
    });

  apiCommand(
    program,
    'ack <id>',
    'acknowledge an incident or an episode, which stops its reminders',
    'ack inc_1_o65x9kw0',
  ).action(async (id: string, options: ApiOptions) => {
    const api = await connect(options);
    const list = id.startsWith('ep_') ? 'episodes' : 'incidents';
    const result = await api.call('POST', `/projects/{project}/${list}/{id}/acknowledge`, { id });
    show(options, result, `Acknowledged ${id}.`);
  });

  apiCommand(program, 'episodes', 'list confirmed outages, newest first', 'episodes --open')
    .option('--open', 'only those that have not ended')
    .option('--agent <id>', 'only those of this agent')
    .option('--limit <count>', 'at most this many', parseNumber)
    .action(async (options: ApiOptions & { open?: boolean; agent?: string; limit?: number }) => {
      const api = await connect(options);
      const state = options.open ? 'open' : undefined;
      const items = await api.list('/projects/{project}/episodes', {
        state,
        agentId: options.agent,
        limit: options.limit,
      });
      showTable(options, items, COLUMNS, 'No episodes.');
    });
}
