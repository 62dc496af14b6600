import { onTestFinished } from 'vitest';
import { startNginx } from '../helpers/programs/nginx.js';
import { release } from './release.js';
import type { Replica } from './replicas.js';

export const WAYS = ['socket', 'http', 'library'] as const;
export type Way = (typeof WAYS)[number];

/** The same servers behind a proxy that passes no upgrade on, so that the SDK falls back to HTTP. */
export async function withoutSockets(urls: string[]) {
  const nginx = await startNginx(
    urls.map((url, at) => `location /${at}/ { proxy_pass ${url}/; }`).join('\n'),
  );
  return urls.map((_url, at) => `${nginx.url}/${at}`);
}

/** An agent on the released SDK, with the codes of the errors that it has reported. */
export async function connectReleased(options: object) {
  const { connect } = await (await release()).load('client/index.js');
  const errors: string[] = [];
  const agent = connect({ ...options, onError: ({ code }) => errors.push(code) });
  onTestFinished(() => agent.close());
  return { ...agent, errors };
}

/** An application on the released library, which beats for the ids in `living`. */
async function startApplication(url: string) {
  const { openDirectory, HeartbeatDriver } = await (await release()).load('index.js');
  const directory = await openDirectory({ url });
  const living = new Set<string>();
  const driver = new HeartbeatDriver({
    presence: directory.presence(),
    agents: () => [...living],
    intervalMs: 1000,
  });
  driver.start();
  onTestFinished(async () => {
    await driver.stop();
    await directory.close();
  });
  return { directory, living };
}

/** Agents that run the released SDK and library in real time. Each has its id as the label `agent`. */
export async function releasedAgents(replicas: Replica[], databaseUrl: string) {
  const { directory, living } = await startApplication(databaseUrl);
  const direct = replicas.map(({ url }) => url);
  const proxied = await withoutSockets(direct);
  const { key } = await replicas[0].api('POST', '/enrolment-keys', { name: 'fleet' });
  const connections: Awaited<ReturnType<typeof connectReleased>>[] = [];
  let added = 0;

  async function add(id: string, way: Way) {
    const labels = { agent: id };
    if (way === 'library') {
      await directory.registry.register({ id, labels });
      return { id, start: async () => void living.add(id), die: async () => void living.delete(id) };
    }
    const credential =
      way === 'socket'
        ? { token: (await replicas[0].api('POST', '/agents', { id, labels })).token }
        : { key, id, labels };
    const urls = way === 'socket' ? direct : proxied;
    // Half of them prefer each replica, so both replacements make agents fail over.
    const options = { ...credential, urls: added++ % 2 === 0 ? urls : urls.toReversed() };
    let connection;
    return {
      id,
      async start() {
        connection = await connectReleased(options);
        connections.push(connection);
      },
      die: (): Promise<void> => connection.close(),
    };
  }

  return { add, directory, errors: () => connections.flatMap(({ errors }) => errors) };
}
