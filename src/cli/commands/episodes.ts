import type { Command } from 'commander';
import type { Episode } from '../../detection/episodes.js';
import { formatDuration, toMs } from '../../support/time.js';
import { type ApiOptions, apiCommand, connect, parseNumber } from '../options.js';
import { ago, type Columns, showTable } from '../output.js';

const COLUMNS: Columns<Episode> = {
  Id: (episode) => episode.id,
  Agent: (episode) => episode.agentId,
  State: ({ endReason }) => (endReason ? `ended (${endReason})` : 'open'),
  'Last seen': (episode) => episode.lastSeen,
  Confirmed: (episode) => ago(episode.openedAt),
  Lasted: ({ durationSeconds }) => durationSeconds && formatDuration(toMs(durationSeconds)),
};

export function addEpisodeCommands(program: Command): void {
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
