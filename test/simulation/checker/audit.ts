import type { Firings } from './firings.js';
import { Webhook } from './inbox/webhook.js';
import type { Evidence } from './rules/evidence.js';

export interface AuditRow {
  action: string;
  details: string;
}

/** Each opening, end and firing has exactly one row, and so has the release of each held episode that was sent. */
export function checkAuditRows(
  { history, world, channels, holds }: Evidence,
  firings: Firings,
  rows: AuditRow[],
) {
  const detailsOf = (action: string): { episodeId: string; heldBy?: string }[] =>
    rows.filter((row) => row.action === action).map((row) => JSON.parse(row.details));
  const idsOf = (action: string) => detailsOf(action).map(({ episodeId }) => episodeId);
  const all = [...world.episodes.values()];
  const expected = {
    'agent.offline_detected': all.map(({ id }) => id),
    'agent.recovered': all.filter(({ ended }) => ended).map(({ id }) => id),
    'rule.fired': [...firings.all.values()].map(({ episodeId }) => episodeId),
  };
  for (const [action, episodeIds] of Object.entries(expected)) {
    const [has, wants] = [idsOf(action), episodeIds].map((ids) => ids.toSorted().join(' '));
    if (has !== wants) history.context.fail('audit', `${action} has rows for [${has}], not [${wants}]`);
  }
  const released = idsOf('episode.released');
  for (const { episodeId, heldBy } of detailsOf('agent.offline_detected')) {
    const episode = world.episodes.get(episodeId);
    const wasSent = channels.some(
      (channel) => channel instanceof Webhook && episode && channel.knows(episode),
    );
    const releases = released.filter((id) => id === episodeId).length;
    // A hold can also begin between the opening and its routing.
    const mayHaveBeenHeld = heldBy || (episode && holds.mayHaveBeenHeld(episode));
    if (releases > (mayHaveBeenHeld ? 1 : 0) || (heldBy && wasSent && releases === 0))
      history.context.fail(
        'audit',
        `${episodeId}, which ${heldBy ?? 'nothing'} held, has ${releases} releases`,
      );
  }
}
