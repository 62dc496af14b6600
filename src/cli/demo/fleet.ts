import { connect } from '../../client/index.js';
import type { Clock } from '../../support/async/clock.js';
import { SECOND } from '../../support/time.js';

export const DEMO_THRESHOLDS = { timeoutSeconds: 6, graceSeconds: 9 };

const ZONES = ['eu-central', 'eu-west', 'us-east', 'us-west', 'ap-south', 'ap-northeast'];
const ROLES = { api: 8, worker: 10, indexer: 4, gateway: 2 };
const LOOP_SECONDS = 240;

interface Member {
  id: string;
  labels: { zone: string; role: string };
}

/** `from` and `to` are seconds since the start of each loop. */
const TROUBLE: { from: number; to: number; news: string; hits(member: Member): boolean }[] = [
  {
    from: 3,
    to: 110,
    news: 'A lone outage: indexer-2.eu-west stops.',
    hits: ({ id }) => id === 'indexer-2.eu-west',
  },
  {
    from: 12,
    to: 22,
    news: 'A blip: api-3.us-west pauses for 10 s, which pages nobody.',
    hits: ({ id }) => id === 'api-3.us-west',
  },
  {
    from: 25,
    to: 180,
    news: 'A zone failure: all of us-east stops.',
    hits: ({ labels }) => labels.zone === 'us-east',
  },
  {
    from: 45,
    to: 150,
    news: 'Maintenance: gateway-1.ap-south stops under a silence, which pages nobody.',
    hits: ({ id }) => id === 'gateway-1.ap-south',
  },
];

/** Connects real agents, some of which go silent now and then. Returns a function that stops them. */
export function startFleet(
  url: string,
  key: string,
  clock: Clock,
  tell: (news: string) => void,
): () => Promise<void> {
  const startedAt = clock.now();
  const second = (): number => ((clock.now() - startedAt) / SECOND) % LOOP_SECONDS;
  const members = ZONES.flatMap((zone) =>
    Object.entries(ROLES).flatMap(([role, count]) =>
      Array.from({ length: count }, (_value, at) => ({
        id: `${role}-${at + 1}.${zone}`,
        labels: { zone, role },
      })),
    ),
  );
  // One agent is left out to make room for the demo's job, so that all zones are the same size.
  const agents = members
    .filter(({ id }) => id !== 'api-8.eu-central')
    .map((member) => {
      const health = (): boolean =>
        !TROUBLE.some((each) => each.hits(member) && each.from <= second() && second() < each.to);
      return connect({ url, key, ...member, health, onError: () => {} });
    });
  for (const { from, news } of TROUBLE) clock.after(from * SECOND, () => tell(news));
  return async () => {
    await Promise.all(agents.map((agent) => agent.close()));
  };
}
